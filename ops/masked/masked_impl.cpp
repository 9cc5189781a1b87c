#include "voxops/ops/masked/masked_impl.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include "voxops/ops/common/precision.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/coordinates/coordinates_impl.h"

namespace voxops {
namespace {

using at::Tensor;

/// The columns [C * K, P] of one sample's pixels. masked_im2col knows no dilation, so a dilated
/// kernel is gathered tap by tap.
Tensor columns_of(const Tensor& image, const Tensor& rows, const Tensor& columns, Window window) {
  const auto [y, x] = window;
  const int64_t channels = image.size(1);
  if (y.dilation == 1 && x.dilation == 1) {
    Tensor patches = image.new_empty({channels * window.volume(), rows.size(0)});
    masked_im2col_forward_impl(image, rows * y.stride, columns * x.stride, patches, y.kernel,
                               x.kernel, y.padding, x.padding);
    return patches;
  }
  const Tensor padded = at::constant_pad_nd(image, {x.padding, x.padding, y.padding, y.padding});
  const Tensor taps = image.new_empty({window.volume(), channels, rows.size(0)});
  for (int tap = 0; tap < window.volume(); ++tap) {
    masked_im2col_forward_impl(padded.contiguous(), rows * y.stride + tap / x.kernel * y.dilation,
                               columns * x.stride + tap % x.kernel * x.dilation, taps[tap], 1, 1, 0,
                               0);
  }
  return taps.transpose(0, 1).flatten(0, 1);
}

Tensor default_masked_forward(const Tensor& input, const Tensor& mask, const Tensor& weight,
                              const std::optional<Tensor>& bias, Window window) {
  const Tensor matrices = widened(weight.permute({1, 3, 2, 0}).flatten(2));
  const int64_t channels = weight.size(1) * weight.size(3);
  const Tensor output = input.new_zeros({input.size(0), channels, mask.size(1), mask.size(2)});
  for (int64_t sample = 0; sample < input.size(0); ++sample) {
    const Tensor active = mask[sample].gt(0).nonzero().t().contiguous();
    const Tensor patches =
        columns_of(input.narrow(0, sample, 1).contiguous(), active[0], active[1], window);
    const Tensor by_group = patches.view({matrices.size(0), matrices.size(2), active.size(1)});
    const Tensor sums = matrices.bmm(widened(by_group)).flatten(0, 1);
    if (bias) {
      sums.add_(bias->unsqueeze(1));
    }
    masked_col2im_forward_impl(sums.to(input.scalar_type()), active[0], active[1],
                               output.narrow(0, sample, 1), static_cast<int>(mask.size(1)),
                               static_cast<int>(mask.size(2)), static_cast<int>(channels));
  }
  return output.contiguous(format_of(input));
}

/// int64 [outputs, kernel]: WindowAxis::source of each, but far below 0 in the padding.
Tensor sources_along(WindowAxis axis, const at::TensorOptions& options) {
  const Tensor places =
      at::arange(axis.outputs(), options).mul(axis.stride).sub(axis.padding).unsqueeze(1) +
      at::arange(axis.kernel, options).mul(axis.dilation);
  return places.masked_fill(places.lt(0).logical_or(places.ge(axis.size)), INT32_MIN);
}

/// The neighbour table of all output pixels. Those off the mask have only gaps.
Tensor neighbors_of(const Tensor& mask, Window window) {
  const auto [y, x] = window;
  const at::TensorOptions options = mask.options().dtype(at::kLong);
  const Tensor rows = sources_along(y, options).view({-1, 1, y.kernel, 1}) * std::max(x.size, 1);
  const Tensor in_sample = rows + sources_along(x, options).view({1, -1, 1, x.kernel});
  const Tensor samples = at::arange(mask.size(0), options) * (int64_t{y.size} * x.size);
  const Tensor table = (samples.view({-1, 1, 1, 1, 1}) + in_sample).clamp_min(-1).to(at::kInt);
  return table.view({-1, window.volume()}).masked_fill_(mask.gt(0).logical_not().view({-1, 1}), -1);
}

std::tuple<Tensor, Tensor> default_masked_backward(const Tensor& grad, const Tensor& input,
                                                   const Tensor& mask, const Tensor& weight,
                                                   Window window, bool for_input, bool for_weight) {
  const Tensor neighbors = neighbors_of(mask, window);
  const Tensor pixels = input.permute({0, 2, 3, 1});
  const int64_t count = pixels.size(0) * pixels.size(1) * pixels.size(2);
  Tensor grad_input;
  Tensor grad_weight;
  if (for_input) {
    const Tensor reverse = reverse_neighbors_impl(neighbors, count);
    grad_input = convolution_backward_input_impl(
                     grad, weight, reverse, convolution_plan_impl(reverse, grad.size(0)), false)
                     .view(pixels.sizes())
                     .permute({0, 3, 1, 2})
                     .contiguous(format_of(input));
  }
  if (for_weight) {
    grad_weight = convolution_backward_weight_impl(
        pixels.contiguous().view({count, input.size(1)}), grad, neighbors,
        convolution_pairs_impl(neighbors, count), weight.size(1));
  }
  return {grad_input, grad_weight};
}

}  // namespace

VOXOPS_DEFINE_IMPL(masked_im2col_forward_impl);
VOXOPS_DEFINE_IMPL(masked_col2im_forward_impl);
VOXOPS_DEFINE_IMPL(masked_conv2d_forward_impl, default_masked_forward);
VOXOPS_DEFINE_IMPL(masked_conv2d_backward_impl, default_masked_backward);

}  // namespace voxops
