#pragma once

#include "support/context.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

/// Listed pixels of one image [channels, window.y.size, window.x.size], and their columns.
struct PixelColumns {
  FloatType type;
  void* image;
  int64_t channels;
  Window window;
  const int64_t* rows;     ///< [count]: the y of each listed pixel
  const int64_t* columns;  ///< [count]: its x
  int64_t count;
  void* values;  ///< [channels * window.volume(), count]
};

/// Copies each listed pixel's window from `image` to its column of `values`, with zeros for
/// padding.
void launch_masked_im2col(Context& context, const PixelColumns& arguments);

/// Copies each column of `values` to its pixel of `image`. The window is 1 x 1, and the listed
/// pixels are distinct and lie inside the image.
void launch_masked_col2im(Context& context, const PixelColumns& arguments);

}  // namespace voxops::cuda
