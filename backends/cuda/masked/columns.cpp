#include "masked/columns.h"

#include "support/tensors.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

PixelColumns pixel_columns(const Tensor& im, const Tensor& rows, const Tensor& columns,
                           const Tensor& col, Window window) {
  return {.type = float_type_of(im),
          .image = im.data_ptr(),
          .channels = im.size(1),
          .window = window,
          .rows = rows.const_data_ptr<int64_t>(),
          .columns = columns.const_data_ptr<int64_t>(),
          .count = rows.size(0),
          .values = col.data_ptr()};
}

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signatures.

void masked_im2col_forward(Tensor im, Tensor mask_h_idx, Tensor mask_w_idx, Tensor col,
                           int kernel_h, int kernel_w, int pad_h, int pad_w) {
  Context context;
  const Window window = im2col_window(im, kernel_h, kernel_w, pad_h, pad_w);
  launch_masked_im2col(context, pixel_columns(im, mask_h_idx, mask_w_idx, col, window));
}

void masked_col2im_forward(Tensor col, Tensor mask_h_idx, Tensor mask_w_idx, Tensor im,
                           int /*height*/, int /*width*/, int /*channels*/) {
  Context context;
  const Window one_pixel =
      im2col_window(im, /*kernel_h=*/1, /*kernel_w=*/1, /*pad_h=*/0, /*pad_w=*/0);
  launch_masked_col2im(context, pixel_columns(im, mask_h_idx, mask_w_idx, col, one_pixel));
}

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_DEVICE_IMPL(masked_im2col_forward_impl, CUDA, masked_im2col_forward);
REGISTER_DEVICE_IMPL(masked_col2im_forward_impl, CUDA, masked_col2im_forward);

}  // namespace voxops::cuda
