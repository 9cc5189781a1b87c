#pragma once

// mmcv's extension functions, with every argument checked. masked_impl.h has their contracts. The
// indices may be int32 or int64, and checking them waits for the device.

#include <ATen/core/Tensor.h>

#include "voxops/registry/export.h"

namespace voxops::mmcv {

/// An index names a place where the kernel fits in the padded image.
VOXOPS_API void masked_im2col_forward(const at::Tensor& im, const at::Tensor& mask_h_idx,
                                      const at::Tensor& mask_w_idx, const at::Tensor& col,
                                      int kernel_h, int kernel_w, int pad_h, int pad_w);

/// Of columns for the same pixel, the last wins.
VOXOPS_API void masked_col2im_forward(const at::Tensor& col, const at::Tensor& mask_h_idx,
                                      const at::Tensor& mask_w_idx, const at::Tensor& im,
                                      int height, int width, int channels);

}  // namespace voxops::mmcv
