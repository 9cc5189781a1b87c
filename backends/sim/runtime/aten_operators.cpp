// The few ATen operators that a device must have. The rest run on the CPU, through copies.

#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/env.h>
#include <torch/library.h>

#include <cstring>

#include "internal.h"

namespace torch_sim {
namespace {

using at::Tensor;

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

/// With SIM_WITHOUT_FLOAT64 set, the device refuses float64 in the way that Apple's GPUs do.
at::ScalarType supported(std::optional<at::ScalarType> dtype) {
  static const bool kLacksFloat64 = c10::utils::has_env("SIM_WITHOUT_FLOAT64");
  TORCH_CHECK_TYPE(!kLacksFloat64 || dtype != at::kDouble, "sim does not support float64");
  return c10::dtype_or_default(dtype);
}

Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
             std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
             std::optional<bool> /*pin_memory*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, allocator(), kKeys, supported(dtype), format);
}

Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                     std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                     std::optional<at::Device> device, std::optional<bool> /*pin_memory*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, allocator(), kKeys, supported(dtype));
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): ATen sets the signature.
const Tensor& resize(const Tensor& self, at::IntArrayRef size,
                     std::optional<at::MemoryFormat> format) {
  if (self.sizes() == size && !format) {
    return self;
  }
  const c10::DeviceGuard guard(self.device());
  const size_t bytes =
      at::detail::computeStorageNbytesContiguous(size, self.itemsize(), self.storage_offset());
  if (const c10::Storage& storage = self.storage(); bytes > storage.nbytes()) {
    c10::DataPtr larger = allocator()->allocate(bytes);
    std::memcpy(larger.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(bytes);
  }
  self.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  self.unsafeGetTensorImpl()->empty_tensor_restride(format.value_or(at::MemoryFormat::Contiguous));
  return self;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

/// The same memory as a CPU tensor, which only a simulator can offer.
Tensor seen_from_host(const Tensor& tensor) {
  if (!tensor.is_privateuseone()) {
    return tensor;
  }
  Tensor host = at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                              at::TensorOptions(tensor.dtype()));
  host._set_conj(tensor.is_conj());
  host._set_neg(tensor.is_neg());
  return host;
}

Tensor copy_from(const Tensor& source, const Tensor& target, bool /*non_blocking*/) {
  if (target.numel() > 0) {
    seen_from_host(target).copy_(seen_from_host(source));
  }
  return target;
}

Tensor copy_from_and_resize(const Tensor& source, const Tensor& target) {
  return copy_from(source, target.resize_(source.sizes()), false);
}

/// Another library's operator must not be answered by its CPU kernel without anyone noticing.
void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.operator_name().getNamespace() == "aten", op.operator_name(),
                              " has no kernel for sim");
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

}  // namespace

void register_aten_operators() {
  constexpr c10::DispatchKey kKey = c10::DispatchKey::PrivateUse1;
  // Never destroyed: tensors may outlive any static object.
  static auto* aten = new torch::Library(torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
  aten->impl("empty.memory_format", empty);
  aten->impl("empty_strided", empty_strided);
  aten->impl("resize_", resize);
  aten->impl("_copy_from", copy_from);
  aten->impl("_copy_from_and_resize", copy_from_and_resize);
  // A view made by the fallback would be a copy, and writes through it would be lost.
  aten->impl("as_strided", at::native::as_strided_tensorimpl);
  aten->impl("view", at::native::view);
  aten->impl("_reshape_alias", at::native::_reshape_alias);
  aten->impl("unfold", at::native::unfold);
  aten->impl("set_.source_Storage",
             static_cast<Tensor& (*)(Tensor&, at::Storage)>(at::native::set_));
  aten->impl("set_.source_Storage_storage_offset", at::native::set_storage_cpu_);
  aten->impl("set_.source_Tensor", at::native::set_tensor_);
  // Torch sends these to a kernel that only raises, where they would never reach the fallback.
  for (const char* name : {"convolution", "convolution_backward"}) {
    aten->impl(name, torch::CppFunction::makeFromBoxedFunction<fall_back>());
  }

  static auto* rest = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
  rest->fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
  // There is no low-precision arithmetic to gain from, so autocast leaves ATen's operators alone.
  static auto* autocast = new torch::Library(
      torch::Library::IMPL, "_", c10::DispatchKey::AutocastPrivateUse1, __FILE__, __LINE__);
  autocast->fallback(torch::CppFunction::makeFallthrough());
}

}  // namespace torch_sim
