#pragma once

// Kernels receive checked tensors, which may be empty and have any alignment. They are contiguous
// unless stated. Features follow scatter_impl.h.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "voxops/ops/masked/window.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Required; mmcv's signature. `im` is [1, C, H, W], the indices are int64 [P] and in range, and
/// `col` is [C * kernel_h * kernel_w, P]. Row (c * kernel_h + i) * kernel_w + j of column p
/// receives im[0, c, h_p - pad_h + i, w_p - pad_w + j], or 0 outside. Does not wait.
VOXOPS_API extern DeviceTable<void(at::Tensor im, at::Tensor mask_h_idx, at::Tensor mask_w_idx,
                                   at::Tensor col, int kernel_h, int kernel_w, int pad_h,
                                   int pad_w)>
    masked_im2col_forward_impl;

/// Required; mmcv's signature. Assigns col[c, p] to im[0, c, h_p, w_p], and leaves the other
/// pixels. No pixel is named twice. Does not wait.
VOXOPS_API extern DeviceTable<void(at::Tensor col, at::Tensor mask_h_idx, at::Tensor mask_w_idx,
                                   at::Tensor im, int height, int width, int channels)>
    masked_col2im_forward_impl;

/// Convolves `input` [B, G * I, H, W] and adds `bias` where `mask` [B, H', W'] is above 0, and
/// gives 0 elsewhere. The mask is bool or floating. `weight` is as in convolution_impl.h. The input
/// is contiguous or channels-last, as is_channels_last() tells, and the output is laid out
/// likewise. Need not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& input, const at::Tensor& mask,
                                         const at::Tensor& weight,
                                         const std::optional<at::Tensor>& bias, Window window)>
    masked_conv2d_forward_impl;

/// The gradients of the input, laid out as it is, and of the weight, as [K, I, G * O]. `grad` is
/// [B * H' * W', G * O]. One that is not wanted is undefined. The default runs the kernels of
/// convolution_impl.h, and does not wait unless they do.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& grad, const at::Tensor& input, const at::Tensor& mask,
    const at::Tensor& weight, Window window, bool for_input, bool for_weight)>
    masked_conv2d_backward_impl;

/// The window that the arguments of masked_im2col_forward_impl describe.
inline Window im2col_window(const at::Tensor& im, int kernel_h, int kernel_w, int pad_h,
                            int pad_w) {
  return {.y = {static_cast<int>(im.size(2)), kernel_h, 1, pad_h, 1},
          .x = {static_cast<int>(im.size(3)), kernel_w, 1, pad_w, 1}};
}

/// Whether kernels treat the image as channels-last. One that is also contiguous, such as an image
/// with one channel, counts as contiguous.
inline bool is_channels_last(const at::Tensor& image) {
  return !image.is_contiguous() && image.is_contiguous(at::MemoryFormat::ChannelsLast);
}

inline at::MemoryFormat format_of(const at::Tensor& image) {
  return is_channels_last(image) ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
}

}  // namespace voxops
