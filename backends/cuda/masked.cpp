#include "masked.h"

#include "convolution/tensors.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Tensor masked_conv2d_forward(const Tensor& input, const Tensor& mask, const Tensor& weight,
                             const std::optional<Tensor>& bias, Window window) {
  Context context;
  Tensor output =
      allocate({input.size(0), weight.size(1) * weight.size(3), mask.size(1), mask.size(2)},
               input.scalar_type(), format_of(input));
  if (output.numel() > 0) {
    const bool is_bool = mask.scalar_type() == at::kBool;
    launch_masked_convolution(
        context, {.type = float_type_of(input),
                  .path = choose_path(context, weight),
                  .input = input.const_data_ptr(),
                  .channels_last = is_channels_last(input),
                  .samples = rows_of(input),
                  .window = window,
                  .mask = mask.const_data_ptr(),
                  .mask_type = is_bool ? std::nullopt : std::optional(float_type_of(mask)),
                  .weight = weight_of(weight),
                  .bias = data_or_null(bias),
                  .output = output.mutable_data_ptr()});
  }
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(masked_conv2d_forward_impl, CUDA, masked_conv2d_forward);

}  // namespace voxops::cuda
