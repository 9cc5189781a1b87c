// The two halves of mmcv's masked convolution.

#include "host.h"

namespace vendor {
namespace {

// NOLINTBEGIN(performance-unnecessary-value-param): the `_impl` sets the signature.
void im2col(Tensor im, Tensor mask_h_idx, Tensor mask_w_idx, Tensor col, int kernel_h, int kernel_w,
            int pad_h, int pad_w) {
  const voxops::Window window = voxops::im2col_window(im, kernel_h, kernel_w, pad_h, pad_w);
  const Reals planes(im[0]);
  const Ints ys(mask_h_idx);
  const Ints xs(mask_w_idx);
  const Reals columns(col.size(0), col.size(1));
  for (int64_t row = 0; row < columns.rows(); ++row) {
    for (int64_t pixel = 0; pixel < columns.columns(); ++pixel) {
      const int y = window.y.source(*ys[pixel], row / kernel_w % kernel_h);
      const int x = window.x.source(*xs[pixel], row % kernel_w);
      if (y >= 0 && x >= 0) {
        columns[row][pixel] = planes[row / window.volume()][y * window.x.size + x];
      }
    }
  }
  columns.store(col);
}

void col2im(Tensor col, Tensor mask_h_idx, Tensor mask_w_idx, Tensor im, int /*height*/, int width,
            int channels) {
  const Reals columns(col);
  const Ints ys(mask_h_idx);
  const Ints xs(mask_w_idx);
  const Reals planes(im[0]);
  for (int channel = 0; channel < channels; ++channel) {
    for (int64_t pixel = 0; pixel < columns.columns(); ++pixel) {
      planes[channel][*ys[pixel] * width + *xs[pixel]] = columns[channel][pixel];
    }
  }
  planes.store(im);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_DEVICE_IMPL(masked_im2col_forward_impl, PrivateUse1, im2col);
REGISTER_DEVICE_IMPL(masked_col2im_forward_impl, PrivateUse1, col2im);

}  // namespace vendor
