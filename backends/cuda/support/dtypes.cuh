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

/// The two values of half precision in a word.
template <class T>
__device__ float2 unpack_pair(uint32_t word) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half22float2(reinterpret_cast<const __half2&>(word));
  } else {
    return __bfloat1622float2(reinterpret_cast<const __nv_bfloat162&>(word));
  }
}

/// The inverse of unpack_pair(), which rounds to the nearest.
template <class T>
__device__ uint32_t pack_pair(float first, float second) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(first, second);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    return reinterpret_cast<const uint32_t&>(pair);
  }
}

/// A pack of the first `count` of the values that lie `step` apart, and then zeros.
template <class Values, class T>
__device__ Values gather_pack(const T* first, int64_t step, int count) {
  Values values;
#pragma unroll
  for (int lane = 0; lane < sizeof(Values) / sizeof(T); ++lane) {
    values.lane[lane] = lane < count ? __ldg(first + lane * step) : T{};
  }
  return values;
}

/// Calls `body` with an unsigned integer of the given type's size, for code that only moves values.
template <class Body>
void with_bits(FloatType type, const Body& body) {
  switch (type) {
    case FloatType::float16:
    case FloatType::bfloat16:
      return body(uint16_t{});
    case FloatType::float32:
      return body(uint32_t{});
    case FloatType::float64:
      return body(uint64_t{});
  }
}

/// Whether rows of `columns` values at each of `pointers` can be moved 16 bytes at a time.
template <class T>
bool is_aligned(int64_t columns, std::initializer_list<const void*> pointers) {
  bool aligned = columns * sizeof(T) % 16 == 0;
  for (const void* pointer : pointers) {
    aligned &= reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
  }
  return aligned;
}

/// Calls `body` with the compile-time number of lanes in which such rows can be moved: 16 bytes'
/// worth if they are aligned, else 1.
template <class T, class Body>
void with_lanes(int64_t columns, std::initializer_list<const void*> pointers, const Body& body) {
  if (is_aligned<T>(columns, pointers)) {
    body(std::integral_constant<int, 16 / sizeof(T)>{});
  } else {
    body(std::integral_constant<int, 1>{});
  }
}

}  // namespace voxops::cuda
