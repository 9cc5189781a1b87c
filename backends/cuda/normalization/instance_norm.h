#pragma once

#include "support/context.h"
#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops::cuda {

/// What both directions take. The vectors and statistics have the type that sums are made in.
struct InstanceNorm {
  FloatType type;
  int channels;
  GroupingView samples;
  const void* features;
  const void* weight;
  void* mean;               ///< [samples, channels]; the forward pass writes it
  void* inverse_deviation;  ///< likewise
  void* output;  ///< [rows, channels]: the result, or in the backward pass the features' gradient
};

void launch_instance_norm(Context& context, const InstanceNorm& norm, const void* bias, double eps);

struct InstanceNormBackward {
  const void* grad;
  void* weight_shares;  ///< [samples, channels]
  void* bias_shares;    ///< likewise
};

void launch_instance_norm_backward(Context& context, const InstanceNorm& norm,
                                   const InstanceNormBackward& backward);

}  // namespace voxops::cuda
