#pragma once

#include "support/context.h"

namespace voxops::cuda {

/// What all three kernels take.
struct Normalization {
  FloatType type;  ///< of the features; never float64
  /// Whether the parameters, their gradients and the running statistics are float32. If not, they
  /// have the features' type.
  bool float_parameters;
  int rows;
  int channels;
  const void* features;
  const void* weight;
  void* output;  ///< [rows, channels]: the result, or in the backward pass the features' gradient
};

struct RunningStatistics {
  void* mean;
  void* variance;
  float eps;
};

/// What the forward pass of training finds for each channel, and the backward pass reads.
struct BatchStatistics {
  float* mean;
  float* inverse_deviation;
};

struct NormTraining {
  const void* bias;
  RunningStatistics running;  ///< moved towards the batch's statistics by `momentum`
  int64_t* batches;           ///< a counter, which goes up by one
  float momentum;
  BatchStatistics batch;
  const void* residual;  ///< added to the result, unless it is null
  bool relu;
};

void launch_batch_norm(Context& context, const Normalization& norm, const NormTraining& training);

struct NormBackward {
  const void* grad;  ///< of the result
  BatchStatistics batch;
  void* grad_weight = nullptr;
  void* grad_bias = nullptr;
  // After a ReLU, the gradient passes only where the result was positive. With a residual that is
  // read from `result`. Without one, it is computed again with `bias`. Else all three are null.
  const void* bias = nullptr;
  const void* result = nullptr;
  void* grad_residual = nullptr;
};

void launch_batch_norm_backward(Context& context, const Normalization& norm,
                                const NormBackward& backward);

void launch_batch_norm_inference(Context& context, const Normalization& norm, const void* bias,
                                 RunningStatistics running);

}  // namespace voxops::cuda
