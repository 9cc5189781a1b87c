#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "support/context.h"

namespace voxops::cuda {

/// The type that arithmetic on `T` is done in.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Calls `body` with a value of the given type.
template <class Body>
void with_float(FloatType type, const Body& body) {
  switch (type) {
    case FloatType::float16:
      return body(__half{});
    case FloatType::bfloat16:
      return body(__nv_bfloat16{});
    case FloatType::float32:
      return body(float{});
    case FloatType::float64:
      return body(double{});
  }
}

/// Neighbouring values that move in one instruction of at most 16 bytes, or in as few as can be.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Pack {
  T lane[kLanes];
};

/// Calls `body` with the compile-time number of lanes in which rows of `columns` values can be
/// moved: 16 bytes' worth if the rows and all `pointers` allow it, else 1.
template <class T, class Body>
void with_lanes(int64_t columns, std::initializer_list<const void*> pointers, const Body& body) {
  constexpr int kWide = 16 / sizeof(T);
  bool wide = columns % kWide == 0;
  for (const void* pointer : pointers) {
    wide &= reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
  }
  if (wide) {
    body(std::integral_constant<int, kWide>{});
  } else {
    body(std::integral_constant<int, 1>{});
  }
}

}  // namespace voxops::cuda
