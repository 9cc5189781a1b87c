#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/DeviceType.h>

#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "voxops/registry/device_check.h"
#include "voxops/registry/export.h"

namespace voxops {
namespace registry {

using ErasedKernel = void (*)();

/// The part of a DeviceTable that does not depend on its signature.
class VOXOPS_API Table {
 public:
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const char* name() const { return name_; }
  bool has_default() const { return default_kernel_ != nullptr; }
  bool has_kernel(c10::DeviceType type) const { return registered(type) != nullptr; }

  /// Fills the slot of `type`, which must be free. Backends use REGISTER_DEVICE_IMPL instead.
  void install(c10::DeviceType type, ErasedKernel kernel);

 protected:
  Table(const char* name, ErasedKernel default_kernel);
  ~Table();

  ErasedKernel kernel_for(c10::Device device) const {
    const ErasedKernel kernel = registered(device.type());
    return kernel != nullptr ? kernel : resolve_empty_slot(device);
  }

 private:
  ErasedKernel registered(c10::DeviceType type) const {
    return kernels_[static_cast<size_t>(type)].load(std::memory_order_acquire);
  }

  ErasedKernel resolve_empty_slot(c10::Device device) const;

  const char* name_;
  ErasedKernel default_kernel_;
  std::array<std::atomic<ErasedKernel>, c10::COMPILE_TIME_MAX_DEVICE_TYPES> kernels_{};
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
      : Table(name, reinterpret_cast<registry::ErasedKernel>(default_kernel)) {}

  Result operator()(Arguments... arguments) const {
    const c10::Device device = registry::CommonDevice::of(name(), arguments...);
    const auto kernel = reinterpret_cast<Kernel>(kernel_for(device));
    const c10::DeviceGuard guard(device);
    return kernel(std::forward<Arguments>(arguments)...);
  }
};

}  // namespace voxops

/// Defines a declared `_impl`, with an optional default kernel.
#define VOXOPS_DEFINE_IMPL(impl, ...) decltype(impl) impl(#impl __VA_OPT__(, ) __VA_ARGS__)
