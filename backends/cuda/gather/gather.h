#pragma once

#include "support/context.h"
#include "voxops/ops/gather/gather_view.h"

namespace voxops::cuda {

/// The tensors of gather_impl.
struct GatherArguments {
  GatherView view;
  FloatType type;
  const void* features;
  const void* weights;  ///< null if there are none
  void* output;
};

/// For channels last. The output is not empty.
void launch_gather_rows(const Context& context, const GatherArguments& arguments);

/// For channels first, where each channel of a sample is a *plane*. The output is not empty.
void launch_gather_planes(const Context& context, const GatherArguments& arguments);

/// Turns `planes` [samples, channels, rows] into `output` [samples, rows, channels].
struct InterleaveArguments {
  const void* planes;
  FloatType type;
  int samples;
  int rows;
  int64_t channels;
  void* output;
};

void launch_interleave_planes(const Context& context, const InterleaveArguments& arguments);

/// The tensors of gather_weight_gradient_impl, in either layout.
struct WeightGradientOfGather {
  GatherView view;
  FloatType type;
  const void* grad;
  const void* features;
  void* output;  ///< a value for each use, in the type that `features` accumulate in
};

void launch_gather_weight_gradient(const Context& context, const WeightGradientOfGather& arguments);

}  // namespace voxops::cuda
