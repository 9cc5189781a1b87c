#pragma once

#include "support/context.h"

namespace voxops::cuda {

/// Output row r is the sum of weights[i] * features[sources[i]], for i from offsets[r] up to, not
/// including, offsets[r + 1].
struct WeightedSum {
  FloatType type;
  const void* features;
  int feature_rows;
  int64_t channels;
  const int32_t* sources;
  const void* weights;
  const int32_t* offsets;
  int rows;
  void* output;
};

void launch_weighted_sum(Context& context, const WeightedSum& arguments);

}  // namespace voxops::cuda
