#pragma once

#include <optional>

#include "convolution/arguments.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

struct MaskedConvolution {
  FloatType type;
  Path path;
  const void* input;
  bool channels_last;
  int samples;
  Window window;
  const void* mask;
  std::optional<FloatType> mask_type;  ///< none for bool
  Weight weight;
  const void* bias;
  void* output;
};

void launch_masked_convolution(Context& context, const MaskedConvolution& arguments);

}  // namespace voxops::cuda
