#pragma once

#include "support/context.h"

namespace voxops::cuda {

/// What all three kernels take. `weight` and the other parameters have the features' type, or are
/// float32.
struct Normalization {
  FloatType type;
  bool float_parameters;
  int rows;
  int channels;
  const void* features;
  const void* weight;
  void* output;
};

struct RunningStatistics {
  void* mean;
  void* variance;
  float eps;
};

struct BatchStatistics {
  float* mean;
  float* inverse_deviation;
};

void launch_batch_norm(Context& context, const Normalization& norm, const void* bias,
                       RunningStatistics running, int64_t* batches, float momentum,
                       BatchStatistics batch);

/// The output is the features' gradient.
void launch_batch_norm_backward(Context& context, const Normalization& norm, const void* grad,
                                BatchStatistics batch, void* grad_weight, void* grad_bias);

void launch_batch_norm_inference(Context& context, const Normalization& norm, const void* bias,
                                 RunningStatistics running);

}  // namespace voxops::cuda
