#include "voxops/registry/device_check.h"

#include <c10/util/Exception.h>

namespace voxops::registry {
namespace {

/// A tensor with one of these keys only wraps another, for functionalize, vmap or grad.
constexpr c10::DispatchKeySet kWrappers({c10::DispatchKey::Functionalize,
                                         c10::DispatchKey::FuncTorchBatched,
                                         c10::DispatchKey::FuncTorchGradWrapper,
                                         c10::DispatchKey::Batched});

}  // namespace

bool has_memory(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (impl.key_set().has_any(kWrappers) || impl.has_symbolic_sizes_strides()) {
    return false;
  }
  // Some devices keep their memory out of torch's sight. Only their own kernels can tell.
  if (!tensor.has_storage()) {
    return true;
  }
  // A fake tensor claims a real device, and has the storage of a meta tensor. A true meta tensor
  // passes, and then finds that its device has no kernels.
  c10::StorageImpl& storage = *impl.unsafe_storage().unsafeGetStorageImpl();
  if (storage.device_type() == c10::kMeta) {
    return tensor.is_meta();
  }
  return storage._mutable_data_ptr_no_checks() || tensor.numel() == 0;
}

void CommonDevice::check_has_memory(const at::Tensor& tensor) const {
  TORCH_CHECK(has_memory(tensor), impl_, ": argument ", position_,
              " has no memory to read. It is fake, wrapped by a tracer or a transform, or freed.");
}

void CommonDevice::fail_no_tensor() const {
  C10_THROW_ERROR(Error, c10::str(impl_, ": no argument is a defined tensor"));
}

void CommonDevice::fail_mismatch(c10::Device expected, c10::Device found) const {
  C10_THROW_ERROR(Error, c10::str(impl_, ": at argument ", position_,
                                  ", inconsistent device: ", found, " vs ", expected));
}

}  // namespace voxops::registry
