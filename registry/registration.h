#pragma once

#include <optional>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "voxops/registry/device_table.h"
#include "voxops/registry/export.h"

namespace voxops::registry {

/// A kernel that a backend has for a table.
struct Offer {
  Table* table;
  std::optional<c10::DeviceType> device;  ///< none for a kernel that runs on any device
  ErasedKernel kernel;
  const std::type_info*
      signature;  ///< of the table, in the headers that the backend was built with
};

/// While a backend module loads, its offers are held back and installed together once it is
/// accepted. Anywhere else the offer is installed at once, and must name its device.
VOXOPS_API bool submit(const Offer& offer);

/// submit(), for a kernel whose signature is taken on trust. Backends built against 0.1.0 call it.
VOXOPS_API bool offer_kernel(Table& table, c10::DeviceType type, ErasedKernel kernel);

/// Files written for mmcv declare their own `reduce_t`, so one enum may stand for another.
template <class Declared, class Given>
constexpr bool kSameParameter =
    std::is_same_v<Declared, Given> || (std::is_enum_v<Declared> && std::is_enum_v<Given>);

template <class Result, class... Declared, class GivenResult, class... Given>
constexpr bool same_signature(Result (* /*declared*/)(Declared...),
                              GivenResult (* /*given*/)(Given...)) {
  if constexpr (sizeof...(Declared) == sizeof...(Given)) {
    return std::is_same_v<Result, GivenResult> && (kSameParameter<Declared, Given> && ...);
  } else {
    return false;
  }
}

template <class Result, class... Given, class... Declared>
Result call_kernel(Result (*kernel)(Given...), Declared&&... arguments) {
  return kernel(static_cast<Given>(std::forward<Declared>(arguments))...);
}

template <auto kKernel, class Result, class... Declared>
bool register_kernel(DeviceTable<Result(Declared...)>& table,
                     std::optional<c10::DeviceType> device) {
  using Kernel = Result (*)(Declared...);
  constexpr bool kMatches = same_signature(Kernel{}, kKernel);
  static_assert(kMatches, "REGISTER_DEVICE_IMPL: the kernel's signature differs from the _impl's");
  if constexpr (kMatches) {
    const Kernel typed = [](Declared... arguments) -> Result {
      return call_kernel(kKernel, std::forward<Declared>(arguments)...);
    };
    return submit({.table = &table,
                   .device = device,
                   .kernel = reinterpret_cast<ErasedKernel>(typed),
                   .signature = &typeid(Kernel)});
  }
  return false;
}

}  // namespace voxops::registry

/// Makes `kernel` the implementation of `impl` for `at::k<DEVICE>`. Use it at namespace scope.
#define REGISTER_DEVICE_IMPL(impl, DEVICE, kernel)                             \
  [[maybe_unused]] static const bool C10_ANONYMOUS_VARIABLE(impl##_##DEVICE) = \
      ::voxops::registry::register_kernel<&(kernel)>(::voxops::impl, ::at::k##DEVICE)

/// Offers a `kernel` that runs on any device. It stands in on those that the backend is loaded for,
/// where no other backend has registered `impl`.
#define REGISTER_PORTABLE_IMPL(impl, kernel)                                   \
  [[maybe_unused]] static const bool C10_ANONYMOUS_VARIABLE(impl##_portable) = \
      ::voxops::registry::register_kernel<&(kernel)>(::voxops::impl, ::std::nullopt)
