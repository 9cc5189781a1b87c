#include "voxops/ops/masked/masked.h"

#include <ATen/ops/convolution_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/convolution/parameters.h"
#include "voxops/ops/masked/masked_impl.h"

namespace voxops {
namespace {

using at::IntArrayRef;
using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kMasked = "masked_conv2d";

/// The value for one `axis` of a setting that holds one value for both axes, or one for each.
int checked_setting(const char* name, IntArrayRef values, size_t axis, int64_t least) {
  const auto fits = [=](int64_t value) { return value >= least && value <= kMaxRows; };
  TORCH_CHECK((values.size() == 1 || values.size() == 2) && std::ranges::all_of(values, fits),
              kMasked, ": ", name, " must hold one or two values from ", least, " to ", kMaxRows,
              ", got ", values);
  return static_cast<int>(values[axis % values.size()]);
}

/// The arguments of a call, checked and in the form that kernels take.
struct CheckedMaskedConv {
  Tensor input;
  Tensor mask;
  Tensor weight;
  Window window{};

  CheckedMaskedConv(const Tensor& image, const Tensor& selection, const Tensor& filters,
                    IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
    const Argument pixels(kMasked, "input", image);
    pixels.dims(4).floating();
    Argument(kMasked, "weight", filters).dims(4).dtype(image.scalar_type()).same_device(pixels);
    weight = detail::grouped_weight(kMasked, filters.flatten(2).permute({2, 1, 0}), groups);
    TORCH_CHECK(image.size(1) == groups * filters.size(1), kMasked, ": input must have ",
                groups * filters.size(1), " channels for a weight of shape ", filters.sizes(),
                " in ", groups, " group(s), got shape ", image.sizes());
    const auto axis = [&](size_t number) {
      const auto dim = static_cast<int64_t>(2 + number);
      return WindowAxis{.size = checked_setting("the input's size", image.size(dim), 0, 1),
                        .kernel = static_cast<int>(filters.size(dim)),
                        .stride = checked_setting("stride", stride, number, 1),
                        .padding = checked_setting("padding", padding, number, 0),
                        .dilation = checked_setting("dilation", dilation, number, 1)};
    };
    window = {.y = axis(0), .x = axis(1)};
    check_sizes(image);
    Argument(kMasked, "mask", selection).dims(3).same_device(pixels);
    mask = checked_mask(selection, image.size(0));
    input = is_channels_last(image) ? image : image.contiguous();
  }

 private:
  void check_sizes(const Tensor& image) const {
    const auto [y, x] = window;
    TORCH_CHECK(y.reach() <= y.padded() && x.reach() <= x.padded(), kMasked,
                ": the padded input must cover the kernel, which spans ", y.reach(), " x ",
                x.reach(), ", got ", y.padded(), " x ", x.padded());
    const double pixels = std::max<double>(image.size(0), 1) *
                          std::max(1.0 * y.size * x.size, 1.0 * y.outputs() * x.outputs());
    TORCH_CHECK(pixels <= kMaxRows, kMasked, ": input and output must have at most ", kMaxRows,
                " pixels, got ", pixels);
  }

  Tensor checked_mask(const Tensor& selection, int64_t samples) const {
    const std::array<int64_t, 3> shape{samples, window.y.outputs(), window.x.outputs()};
    TORCH_CHECK((selection.size(0) == samples || selection.size(0) == 1) &&
                    selection.sizes().slice(1) == IntArrayRef(shape).slice(1),
                kMasked, ": mask must have the output's size ", IntArrayRef(shape), ", got ",
                selection.sizes());
    TORCH_CHECK(!selection.is_complex(), kMasked, ": mask must be bool or real, got ",
                name_of(selection.scalar_type()));
    const bool is_plain =
        selection.scalar_type() == at::kBool || is_supported_float(selection.scalar_type());
    const Tensor plain = is_plain ? selection : selection.gt(0);
    return (plain.size(0) == samples ? plain : plain.expand(shape)).contiguous();
  }
};

Tensor forward_kernel(const Tensor& input, const Tensor& mask, const Tensor& weight,
                      const OptionalTensor& bias, IntArrayRef stride, IntArrayRef padding,
                      IntArrayRef dilation, int64_t groups) {
  const CheckedMaskedConv checked(input, mask, weight, stride, padding, dilation, groups);
  if (bias) {
    const Argument pixels(kMasked, "input", input);
    Argument(kMasked, "bias", *bias)
        .shape({weight.size(0)})
        .dtype(input.scalar_type())
        .same_device(pixels);
  }
  return masked_conv2d_forward_impl(checked.input, checked.mask, checked.weight,
                                    detail::contiguous(bias), checked.window);
}
using MaskedConv2d = detail::Operator<"masked_conv2d", forward_kernel>;

/// A gradient that is not `wanted` is empty.
std::tuple<Tensor, Tensor, Tensor> backward_kernel(const Tensor& grad, const Tensor& input,
                                                   const Tensor& mask, const Tensor& weight,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, int64_t groups,
                                                   std::array<bool, 3> wanted) {
  const CheckedMaskedConv checked(input, mask, weight, stride, padding, dilation, groups);
  const IntArrayRef size = checked.mask.sizes();
  Argument(kMasked, "grad", grad)
      .shape({size[0], weight.size(0), size[1], size[2]})
      .dtype(input.scalar_type());
  const Tensor rows = grad.permute({0, 2, 3, 1}).contiguous().view({-1, weight.size(0)});
  const auto [grad_input, grad_weight] = masked_conv2d_backward_impl(
      rows, checked.input, checked.mask, checked.weight, checked.window, wanted[0], wanted[1]);
  const auto nothing = [&] { return grad.new_empty({0}); };
  return {
      wanted[0] ? grad_input : nothing(),
      wanted[1] ? grad_weight.permute({2, 1, 0}).contiguous().view(weight.sizes()) : nothing(),
      wanted[2] ? detail::sum_rows(rows.where(checked.mask.gt(0).view({-1, 1}), 0)) : nothing()};
}
using MaskedConv2dBackward = detail::Operator<"_masked_conv2d_backward", backward_kernel>;

/// The same gradients from torch's dense convolution, which have derivatives of their own.
std::tuple<Tensor, Tensor, Tensor> dense_backward(const Tensor& grad, const Tensor& input,
                                                  const Tensor& mask, const Tensor& weight,
                                                  IntArrayRef stride, IntArrayRef padding,
                                                  IntArrayRef dilation, int64_t groups,
                                                  std::array<bool, 3> wanted) {
  const auto both_axes = [](IntArrayRef values) {
    return std::array{values.front(), values.back()};
  };
  const std::array outputs{weight.size(0)};
  return at::convolution_backward(grad.where(mask.gt(0).unsqueeze(1), 0), input, weight, outputs,
                                  both_axes(stride), both_axes(padding), both_axes(dilation),
                                  /*transposed=*/false, {0, 0}, groups, wanted);
}

struct MaskedConv2dGradient : torch::autograd::Function<MaskedConv2dGradient> {
  /// A floating mask is only compared with 0, so it gets no gradient even if it asks for one.
  template <class... Others>
  static Tensor apply(const Tensor& input, const Tensor& mask, const Others&... others) {
    return Function::apply(input, needs_derivative(mask) ? mask.detach() : mask, others...);
  }

  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& mask,
                        const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                        IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
    context->save_for_backward({input, mask, weight});
    context->saved_data = {{"stride", stride},
                           {"padding", padding},
                           {"dilation", dilation},
                           {"groups", groups},
                           {"has_bias", bias.has_value()}};
    return MaskedConv2d::call_below_autograd(input, mask, weight, bias, stride, padding, dilation,
                                             groups);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& settings = context->saved_data;
    const variable_list saved = context->get_saved_variables();
    const std::array wanted{context->needs_input_grad(0), context->needs_input_grad(2),
                            settings["has_bias"].toBool() && context->needs_input_grad(3)};
    const auto gradients = needs_derivative(grads[0], saved[0], saved[2])
                               ? dense_backward
                               : MaskedConv2dBackward::call;
    const auto [input, weight, bias] =
        gradients(grads[0], saved[0], saved[1], saved[2], settings["stride"].toIntVector(),
                  settings["padding"].toIntVector(), settings["dilation"].toIntVector(),
                  settings["groups"].toInt(), wanted);
    variable_list result(8);
    result[0] = wanted[0] ? input : Tensor();
    result[2] = wanted[1] ? weight : Tensor();
    result[3] = wanted[2] ? bias : Tensor();
    return result;
  }
};

}  // namespace

Tensor masked_conv2d(const Tensor& input, const Tensor& mask, const Tensor& weight,
                     const OptionalTensor& bias, IntArrayRef stride, IntArrayRef padding,
                     IntArrayRef dilation, int64_t groups) {
  return MaskedConv2d::call(input, mask, weight, bias, stride, padding, dilation, groups);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.masked");
  MaskedConv2d::define<MaskedConv2dGradient>(
      library,
      {.signature =
           "(Tensor input, Tensor mask, Tensor weight, Tensor? bias=None,"
           " int[] stride=[1], int[] padding=[0], int[] dilation=[1], int groups=1) -> Tensor",
       .lowered = {"input", "weight", "bias"}});
  MaskedConv2dBackward::define(
      library, {"(Tensor grad, Tensor input, Tensor mask, Tensor weight,"
                " int[] stride, int[] padding, int[] dilation, int groups, bool[3] wanted)"
                " -> (Tensor, Tensor, Tensor)"});
}

}  // namespace voxops
