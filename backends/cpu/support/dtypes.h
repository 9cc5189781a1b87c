#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstddef>
#include <type_traits>

#include "voxops/ops/common/precision.h"

namespace voxops::cpu {

/// The type that arithmetic on `T` is done in.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Calls `body` with a value of the floating type `dtype`.
template <class Body>
decltype(auto) with_float(at::ScalarType dtype, const Body& body) {
  switch (dtype) {
    case at::kHalf:
      return body(at::Half{});
    case at::kBFloat16:
      return body(at::BFloat16{});
    case at::kFloat:
      return body(float{});
    default:
      TORCH_INTERNAL_ASSERT(dtype == at::kDouble);
      return body(double{});
  }
}

/// Calls `body` with a value of the type `dtype`, which is int32 or int64.
template <class Body>
decltype(auto) with_index(at::ScalarType dtype, const Body& body) {
  return dtype == at::kInt ? body(int32_t{}) : body(int64_t{});
}

/// Calls `body` with a value of a type that has `size` bytes, which is 1, 2, 4, 8 or 16. It serves
/// kernels that only move elements.
template <class Body>
decltype(auto) with_element_size(int64_t size, const Body& body) {
  switch (size) {
    case 1:
      return body(std::array<std::byte, 1>{});
    case 2:
      return body(std::array<std::byte, 2>{});
    case 4:
      return body(std::array<std::byte, 4>{});
    case 8:
      return body(std::array<std::byte, 8>{});
    default:
      TORCH_INTERNAL_ASSERT(size == 16);
      return body(std::array<std::byte, 16>{});
  }
}

}  // namespace voxops::cpu
