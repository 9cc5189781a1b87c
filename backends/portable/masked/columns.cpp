#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::portable {
namespace {

using at::Tensor;

// NOLINTBEGIN(performance-unnecessary-value-param): the `_impl` sets the signature.
void masked_im2col_forward(Tensor im, Tensor mask_h_idx, Tensor mask_w_idx, Tensor col,
                           int kernel_h, int kernel_w, int pad_h, int pad_w) {
  const int64_t height = im.size(2);
  const int64_t width = im.size(3);
  const auto taps = [&](int size, int padding) {
    return at::arange(size, mask_h_idx.options()).sub(padding);
  };
  const Tensor y = taps(kernel_h, pad_h).view({kernel_h, 1, 1}).add(mask_h_idx);
  const Tensor x = taps(kernel_w, pad_w).view({1, kernel_w, 1}).add(mask_w_idx);
  const Tensor inside =
      y.ge(0).logical_and(y.lt(height)).logical_and(x.ge(0).logical_and(x.lt(width)));

  // One zero after each plane stands for all of the padding, which may be far larger than the
  // image.
  const Tensor planes = at::constant_pad_nd(im.view({im.size(1), height * width}), {0, 1});
  const Tensor pixels = y.mul(width).add(x).where(inside, height * width);
  col.copy_(planes.index_select(1, pixels.flatten()).view(col.sizes()));
}

void masked_col2im_forward(Tensor col, Tensor mask_h_idx, Tensor mask_w_idx, Tensor im, int height,
                           int width, int channels) {
  im.view({channels, int64_t{height} * width})
      .index_copy_(1, mask_h_idx.mul(width).add(mask_w_idx), col);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_PORTABLE_IMPL(masked_im2col_forward_impl, masked_im2col_forward);
REGISTER_PORTABLE_IMPL(masked_col2im_forward_impl, masked_col2im_forward);

}  // namespace voxops::portable
