#pragma once

#include <optional>

#include "convolution/arguments.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

/// Listed pixels of one image [channels, window.y.size, window.x.size], and their columns.
struct PixelColumns {
  FloatType type;
  void* image;
  int64_t channels;
  Window window;
  const int64_t* rows;
  const int64_t* columns;
  int64_t count;
  void* values;  ///< [channels * window.volume(), count]
};

void launch_masked_im2col(Context& context, const PixelColumns& arguments);
void launch_masked_col2im(Context& context, const PixelColumns& arguments);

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
