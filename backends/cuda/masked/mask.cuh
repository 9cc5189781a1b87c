#pragma once

#include "masked/masked.h"
#include "support/dtypes.cuh"

namespace voxops::cuda {

/// Whether the mask is above 0 at `pixel`. The mask's type is a branch and not a template
/// parameter: a kernel tests each pixel only once, and would otherwise be compiled for five types
/// of mask.
__device__ inline bool is_active(const Mask& mask, int pixel) {
  const auto above_zero = [&]<class T>(T) {
    return Real<T>(static_cast<const T*>(mask.data)[pixel]) > 0;
  };
  if (mask.is_bool) {
    return above_zero(uint8_t{});
  }
  switch (mask.type) {
    case FloatType::float16:
      return above_zero(__half{});
    case FloatType::bfloat16:
      return above_zero(__nv_bfloat16{});
    case FloatType::float32:
      return above_zero(float{});
    default:
      return above_zero(double{});
  }
}

}  // namespace voxops::cuda
