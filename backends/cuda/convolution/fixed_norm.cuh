#pragma once

// The norm is applied to the sums, before they are rounded to the features' type. Folded into a
// weight of half precision, a large or small factor could push that out of its range.

#include "convolution/arguments.h"
#include "support/dtypes.cuh"

namespace voxops::cuda {

/// A product and then a sum. By default it changes nothing.
template <class Value>
struct Affine {
  Value factor = 1;
  Value shift = 0;

  __device__ Value applied_to(Value value) const { return value * factor + shift; }
};

/// norm_of_channel() for vectors of `Stored`.
template <class Value, class Stored>
__device__ Affine<Value> read_norm(const FixedNorm& norm, int channel) {
  const auto entry = [&](const void* vector) {
    return __ldg(static_cast<const Stored*>(vector) + channel);
  };
  const Value scale = norm.scale != nullptr ? entry(norm.scale) : Stored(1.0F);
  const Value shift = norm.shift != nullptr ? entry(norm.shift) : Stored(0.0F);
  if (norm.mean == nullptr) {
    return {.factor = scale, .shift = shift};
  }
  const Value mean = entry(norm.mean);
  const Value factor = scale * rsqrt(Value(entry(norm.variance)) + Value(norm.eps));
  return {.factor = factor, .shift = shift - mean * factor};
}

/// What a norm that exists() does to one channel of features of type `T`.
template <class T>
__device__ Affine<Real<T>> norm_of_channel(const FixedNorm& norm, int channel) {
  return norm.is_float32 ? read_norm<Real<T>, float>(norm, channel)
                         : read_norm<Real<T>, T>(norm, channel);
}

/// The bias and the norm of one output channel, as one step.
template <class T>
__device__ Affine<Real<T>> affine_of_channel(const Output& output, int channel) {
  const T bias = output.bias != nullptr ? static_cast<const T*>(output.bias)[channel] : T{};
  Affine<Real<T>> norm;
  if (output.norm.exists()) {
    norm = norm_of_channel<T>(output.norm, channel);
  }
  return {.factor = norm.factor, .shift = norm.applied_to(bias)};
}

}  // namespace voxops::cuda
