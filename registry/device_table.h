#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/DeviceType.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <array>
#include <atomic>
#include <typeinfo>
#include <utility>
#include <vector>

#include "voxops/registry/device_check.h"
#include "voxops/registry/export.h"

namespace voxops {
namespace registry {

using ErasedKernel = void (*)();

/// Under these keys torch's tracers and transforms replace new tensors with ones that have no
/// memory. A kernel writes into what it allocates, so it runs with them switched off.
inline constexpr c10::DispatchKeySet kTracingKeys(
    {c10::DispatchKey::Python, c10::DispatchKey::PythonTLSSnapshot, c10::DispatchKey::PreDispatch,
     c10::DispatchKey::Functionalize, c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
     c10::DispatchKey::FuncTorchDynamicLayerBackMode});

/// The part of a DeviceTable that does not depend on its signature.
class VOXOPS_API Table {
 public:
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const char* name() const { return name_; }
  /// The type of a pointer to its kernels.
  const std::type_info& signature() const { return *signature_; }
  bool has_default() const { return default_kernel_ != nullptr; }
  bool has_kernel(c10::DeviceType type) const { return registered(type) != nullptr; }

  /// Fills the slot of `type`, which must be free. Backends use REGISTER_DEVICE_IMPL instead.
  void install(c10::DeviceType type, ErasedKernel kernel);

  /// A stand-in serves a device for as long as its slot is empty, ahead of the default.
  bool has_stand_in(c10::DeviceType type) const { return stand_in(type) != nullptr; }
  void install_stand_in(c10::DeviceType type, ErasedKernel kernel);

 protected:
  Table(const char* name, const std::type_info& signature, ErasedKernel default_kernel);
  ~Table();

  ErasedKernel kernel_for(c10::Device device) const {
    const ErasedKernel kernel = registered(device.type());
    return kernel != nullptr ? kernel : resolve_empty_slot(device);
  }

 private:
  using Slots = std::array<std::atomic<ErasedKernel>, c10::COMPILE_TIME_MAX_DEVICE_TYPES>;

  ErasedKernel registered(c10::DeviceType type) const {
    return kernels_[static_cast<size_t>(type)].load(std::memory_order_acquire);
  }

  ErasedKernel stand_in(c10::DeviceType type) const {
    return stand_ins_[static_cast<size_t>(type)].load(std::memory_order_acquire);
  }

  ErasedKernel resolve_empty_slot(c10::Device device) const;

  // Backends that are already built read these members in place, so new ones go last.
  const char* name_;
  ErasedKernel default_kernel_;
  Slots kernels_{};
  Slots stand_ins_{};
  const std::type_info* signature_;
};

/// Every table in the process.
VOXOPS_API std::vector<const Table*> tables();

}  // namespace registry

template <class Signature>
class DeviceTable;

/// An `_impl`: called like a function, it runs the kernel of its tensors' device on that device.
///
/// A header declares it `VOXOPS_API extern` and one source file defines it. That gives the process
/// one copy, where a template's static would give each shared library its own.
template <class Result, class... Arguments>
class VOXOPS_API DeviceTable<Result(Arguments...)> : public registry::Table {
 public:
  using Kernel = Result (*)(Arguments...);

  /// `default_kernel` serves devices that register none. Without it the kernel is required.
  explicit DeviceTable(const char* name, Kernel default_kernel = nullptr)
      : Table(name, typeid(Kernel), reinterpret_cast<registry::ErasedKernel>(default_kernel)) {}

  Result operator()(Arguments... arguments) const {
    const c10::Device device = registry::CommonDevice::of(name(), arguments...);
    const auto kernel = reinterpret_cast<Kernel>(kernel_for(device));
    const c10::DeviceGuard guard(device);
    const c10::impl::ExcludeDispatchKeyGuard untraced(registry::kTracingKeys);
    return kernel(std::forward<Arguments>(arguments)...);
  }
};

}  // namespace voxops

/// Defines a declared `_impl`, with an optional default kernel.
#define VOXOPS_DEFINE_IMPL(impl, ...) decltype(impl) impl(#impl __VA_OPT__(, ) __VA_ARGS__)
