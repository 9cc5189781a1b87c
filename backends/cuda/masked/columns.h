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
  const int64_t* rows;
  const int64_t* columns;
  int64_t count;
  void* values;  ///< [channels * window.volume(), count]
};

void launch_masked_im2col(Context& context, const PixelColumns& arguments);
void launch_masked_col2im(Context& context, const PixelColumns& arguments);

}  // namespace voxops::cuda
