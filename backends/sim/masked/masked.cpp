#include "support/sdk_calls.h"
#include "voxops/ops/impls.h"

namespace voxops::sim {
namespace {

using at::Tensor;

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signatures.

void masked_im2col_forward(Tensor im, Tensor mask_h_idx, Tensor mask_w_idx, Tensor col,
                           int kernel_h, int kernel_w, int pad_h, int pad_w) {
  const Session session;
  const SimWindow window{im.size(2), im.size(3), kernel_h, kernel_w, pad_h, pad_w};
  const Tensor values = widened(col);
  check(simMaskedIm2col(session.handle(), &window, widened(im).const_data_ptr(),
                        mask_h_idx.const_data_ptr<int64_t>(), mask_w_idx.const_data_ptr<int64_t>(),
                        Descriptor("col", values).get(), values.data_ptr()),
        "simMaskedIm2col");
  col.copy_(values);
}

void masked_col2im_forward(Tensor col, Tensor mask_h_idx, Tensor mask_w_idx, Tensor im, int height,
                           int width, int /*channels*/) {
  const Session session;
  const Tensor values = widened(col);
  const Tensor image = widened(im);
  check(simMaskedCol2im(session.handle(), Descriptor("col", values).get(), values.const_data_ptr(),
                        mask_h_idx.const_data_ptr<int64_t>(), mask_w_idx.const_data_ptr<int64_t>(),
                        height, width, image.data_ptr()),
        "simMaskedCol2im");
  im.copy_(image);
}

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_DEVICE_IMPL(masked_im2col_forward_impl, PrivateUse1, masked_im2col_forward);
REGISTER_DEVICE_IMPL(masked_col2im_forward_impl, PrivateUse1, masked_col2im_forward);

}  // namespace voxops::sim
