#pragma once

#include "convolution/arguments.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

/// A value for each output pixel. The pixel is *active* where that is above 0.
struct Mask {
  const void* data;
  bool is_bool;
  FloatType type;  ///< of a mask that is not bool
};

/// The tensors of masked_conv2d_forward_impl. The output is not empty, and has the layout of the
/// input.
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

/// Reads the image where it lies. It serves Path::direct.
void launch_masked_direct(Context& context, const MaskedConvolution& arguments);

/// Lists the active pixels, and runs gather_product on them. It serves the other paths.
void launch_masked_tiles(Context& context, const MaskedConvolution& arguments);

}  // namespace voxops::cuda
