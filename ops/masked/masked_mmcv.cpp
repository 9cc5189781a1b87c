#include "voxops/ops/masked/masked_mmcv.h"

#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/output_buffer.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/ops/quantize/quantize_impl.h"

namespace voxops::mmcv {
namespace {

using at::Tensor;

/// The two indices as int64, once they are known to lie in a grid of this height and width.
std::pair<Tensor, Tensor> checked_indices(const char* op, const Tensor& mask_h_idx,
                                          const Tensor& mask_w_idx, const Argument& image,
                                          int64_t height, int64_t width) {
  const Argument rows(op, "mask_h_idx", mask_h_idx);
  rows.dims(1).index().same_device(image).values_in(0, height);
  const Argument columns(op, "mask_w_idx", mask_w_idx);
  columns.dims(1).index().same_rows(rows).same_device(image).values_in(0, width);
  return {mask_h_idx.to(at::kLong).contiguous(), mask_w_idx.to(at::kLong).contiguous()};
}

}  // namespace

void masked_im2col_forward(const Tensor& im, const Tensor& mask_h_idx, const Tensor& mask_w_idx,
                           const Tensor& col, int kernel_h, int kernel_w, int pad_h, int pad_w) {
  constexpr const char* kOp = "masked_im2col_forward";
  const Argument image(kOp, "im", im);
  image.dims(4).floating().shape({1, im.size(1), im.size(2), im.size(3)});
  const int64_t volume = int64_t{kernel_h} * kernel_w;
  TORCH_CHECK(kernel_h >= 1 && kernel_w >= 1 && volume <= kMaxKernelVolume, kOp,
              ": kernel_h and kernel_w must give from 1 to ", kMaxKernelVolume, " offsets, got ",
              kernel_h, " and ", kernel_w);
  TORCH_CHECK(pad_h >= 0 && pad_w >= 0, kOp, ": pad_h and pad_w must not be negative, got ", pad_h,
              " and ", pad_w);
  const auto [rows, columns] = checked_indices(kOp, mask_h_idx, mask_w_idx, image,
                                               im.size(2) + 2 * int64_t{pad_h} - kernel_h + 1,
                                               im.size(3) + 2 * int64_t{pad_w} - kernel_w + 1);
  Argument(kOp, "col", col)
      .shape({im.size(1) * volume, rows.size(0)})
      .dtype(im.scalar_type())
      .same_device(image);
  const c10::NoGradGuard no_grad;
  fill_buffer(col, im.scalar_type(), [&](const Tensor& buffer) {
    masked_im2col_forward_impl(im.contiguous(), rows, columns, buffer, kernel_h, kernel_w, pad_h,
                               pad_w);
  });
}

void masked_col2im_forward(const Tensor& col, const Tensor& mask_h_idx, const Tensor& mask_w_idx,
                           const Tensor& im, int height, int width, int channels) {
  constexpr const char* kOp = "masked_col2im_forward";
  const Argument image(kOp, "im", im);
  image.shape({1, channels, height, width}).floating();
  auto [rows, columns] = checked_indices(kOp, mask_h_idx, mask_w_idx, image, height, width);
  const int64_t count = rows.size(0);
  Argument(kOp, "col", col).shape({channels, count}).dtype(im.scalar_type()).same_device(image);
  const c10::NoGradGuard no_grad;
  Tensor values = col.contiguous();
  // Kernels take each pixel only once. Its last column is its first one in the reversed list.
  const Tensor from_end =
      std::get<0>(unique_rows_impl(at::stack({rows, columns}, 1).flip(0).contiguous()));
  if (from_end.size(0) < count) {
    const Tensor last = from_end.neg().add(count - 1);
    rows = rows.index_select(0, last);
    columns = columns.index_select(0, last);
    values = values.index_select(1, last);
  }
  fill_buffer(im, im.scalar_type(), [&](const Tensor& buffer) {
    masked_col2im_forward_impl(values, rows, columns, buffer, height, width, channels);
  });
}

}  // namespace voxops::mmcv
