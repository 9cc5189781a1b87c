#include "masked/masked.h"

#include "convolution/tensors.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Tensor masked_conv2d_forward(const Tensor& input, const Tensor& mask, const Tensor& weight,
                             const std::optional<Tensor>& bias, Window window) {
  Context context;
  const auto channels = static_cast<int>(weight.size(1) * weight.size(3));
  Tensor output = allocate({input.size(0), channels, mask.size(1), mask.size(2)},
                           input.scalar_type(), format_of(input));
  if (output.numel() == 0) {
    return output;
  }
  const bool channels_last = is_channels_last(input);
  const bool is_bool = mask.scalar_type() == at::kBool;
  const MaskedConvolution arguments{
      .type = float_type_of(input),
      .path = choose_path(context, weight),
      .input = input.const_data_ptr(),
      .channels_last = channels_last,
      .input_pixels = rows_of(input) * window.y.size * window.x.size,
      .output_pixels = static_cast<int>(mask.numel()),
      .window = window,
      .mask = {.data = mask.const_data_ptr(),
               .is_bool = is_bool,
               .type = is_bool ? FloatType{} : float_type_of(mask)},
      .weight = weight_of(weight),
      .output = {.data = output.mutable_data_ptr(),
                 .channels = channels,
                 .plane = channels_last ? 1 : static_cast<int>(mask.size(1) * mask.size(2)),
                 .bias = data_or_null(bias),
                 .residual = nullptr,
                 .relu = false}};
  if (arguments.path == Path::direct) {
    launch_masked_direct(context, arguments);
  } else {
    launch_masked_tiles(context, arguments);
  }
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(masked_conv2d_forward_impl, CUDA, masked_conv2d_forward);

}  // namespace voxops::cuda
