#pragma once

#include "convolution/arguments.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

struct Mask {
  const void* data;
  bool is_bool;
  FloatType type;  ///< otherwise
};

struct MaskedConvolution {
  FloatType type;
  Path path;
  const void* input;
  bool channels_last;
  int input_pixels;  ///< of all samples
  int output_pixels;
  Window window;
  Mask mask;
  Weight weight;
  Output output;
};

/// For Path::direct.
void launch_masked_direct(Context& context, const MaskedConvolution& arguments);
/// For the other paths.
void launch_masked_tiles(Context& context, const MaskedConvolution& arguments);

}  // namespace voxops::cuda
