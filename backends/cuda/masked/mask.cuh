#pragma once

#include "masked/masked.h"
#include "support/dtypes.cuh"

namespace voxops::cuda {

/// The type is chosen at run time: a pixel is tested once, and that spares five copies of a kernel.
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
