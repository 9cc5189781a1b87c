#pragma once

#include <type_traits>
#include <utility>

#include "voxops/registry/device_table.h"
#include "voxops/registry/export.h"

namespace voxops::registry {

/// Offers `kernel` for a table's slot. While a backend module loads, its offers are held back and
/// installed together once it is accepted. Anywhere else the offer is installed at once.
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
bool register_kernel(DeviceTable<Result(Declared...)>& table, c10::DeviceType type) {
  using Kernel = Result (*)(Declared...);
  constexpr bool kMatches = same_signature(Kernel{}, kKernel);
  static_assert(kMatches, "REGISTER_DEVICE_IMPL: the kernel's signature differs from the _impl's");
  if constexpr (kMatches) {
    const Kernel typed = [](Declared... arguments) -> Result {
      return call_kernel(kKernel, std::forward<Declared>(arguments)...);
    };
    return offer_kernel(table, type, reinterpret_cast<ErasedKernel>(typed));
  }
  return false;
}

}  // namespace voxops::registry

/// Makes `kernel` the implementation of `impl` for `at::k<DEVICE>`. Use it at namespace scope.
#define REGISTER_DEVICE_IMPL(impl, DEVICE, kernel)                             \
  [[maybe_unused]] static const bool C10_ANONYMOUS_VARIABLE(impl##_##DEVICE) = \
      ::voxops::registry::register_kernel<&(kernel)>(::voxops::impl, ::at::k##DEVICE)
