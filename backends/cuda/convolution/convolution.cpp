#include "convolution/plans.h"
#include "convolution/tensors.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

NeighborTable table_of(const Tensor& table, int64_t sources) {
  return {.entries = table.const_data_ptr<int32_t>(),
          .rows = rows_of(table),
          .volume = static_cast<int>(table.size(1)),
          .sources = static_cast<int>(sources)};
}

/// The plan is the order in which tiles take the rows, or empty for their own order.
std::vector<Tensor> convolution_plan(const Tensor& table, int64_t sources) {
  // With one offset, tiles have none to skip. With few rows they all run at once, so the longest
  // sets the time whatever the order, and sorting would cost more than several layers could save.
  constexpr int64_t kFewRows = 6000;
  if (table.size(1) == 1 || table.size(0) < kFewRows) {
    return {};
  }
  Context context;
  const Tensor order = allocate({table.size(0)}, at::kInt);
  launch_order_rows(context, table_of(table, sources), order.mutable_data_ptr<int32_t>());
  return {order};
}

/// The list has room for every entry of the table, since the host would have to wait for the device
/// to learn the true number of pairs.
std::vector<Tensor> convolution_pairs(const Tensor& table, int64_t sources) {
  Context context;
  const Tensor pairs = allocate({table.numel(), 2}, at::kInt);
  const Tensor starts = allocate({table.size(1) + 1}, at::kLong);
  launch_list_pairs(context, table_of(table, sources), static_cast<Pair*>(pairs.mutable_data_ptr()),
                    starts.mutable_data_ptr<int64_t>());
  return {pairs, starts};
}

/// What is applied to the sums before they are stored. The default is nothing.
struct Epilogue {
  const void* bias = nullptr;
  FixedNorm norm{};
  const void* residual = nullptr;
  bool relu = false;
};

Tensor multiply(const Tensor& features, const Weight& weight, const Tensor& table,
                at::TensorList plan, const Epilogue& epilogue = {}) {
  Context context;
  const FloatType type = float_type_of(features);
  const int channels = weight.groups * weight.outputs;
  Tensor output = allocate({table.size(0), channels}, features.scalar_type());
  launch_gather_product(
      context, {.type = type,
                .path = choose_path(context, type, weight.groups, weight.inputs, weight.outputs),
                .features = grouped(features, weight.groups),
                .weight = weight,
                .neighbors = Neighbors::from_table(table.const_data_ptr<int32_t>()),
                .rows = rows_of(table),
                .order = order_in(plan, table),
                .output = {.data = output.mutable_data_ptr(),
                           .channels = channels,
                           .plane = 1,
                           .bias = epilogue.bias,
                           .norm = epilogue.norm,
                           .residual = epilogue.residual,
                           .relu = epilogue.relu}});
  return output;
}

Tensor convolution_forward(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                           at::TensorList plan, const OptionalTensor& bias,
                           const OptionalTensor& residual, bool relu) {
  return multiply(features, weight_of(weight), neighbors, plan,
                  {.bias = data_or_null(bias), .residual = data_or_null(residual), .relu = relu});
}

Tensor convolution_normalized(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                              at::TensorList plan, const OptionalTensor& bias, const Tensor& mean,
                              const Tensor& variance, const OptionalTensor& scale,
                              const OptionalTensor& shift, double eps,
                              const OptionalTensor& residual, bool relu) {
  const FixedNorm norm{.mean = mean.const_data_ptr(),
                       .variance = variance.const_data_ptr(),
                       .scale = data_or_null(scale),
                       .shift = data_or_null(shift),
                       .eps = eps,
                       .is_float32 = mean.scalar_type() == at::kFloat};
  return multiply(
      features, weight_of(weight), neighbors, plan,
      {.bias = data_or_null(bias), .norm = norm, .residual = data_or_null(residual), .relu = relu});
}

Tensor convolution_backward_input(const Tensor& grad, const Tensor& weight, const Tensor& reverse,
                                  at::TensorList plan, bool mirrored) {
  Weight transposed = weight_of(weight);
  std::swap(transposed.inputs, transposed.outputs);
  std::swap(transposed.input_step, transposed.output_step);
  if (mirrored) {  // The view starts at the last offset, and steps backwards.
    transposed.data = static_cast<const char*>(transposed.data) +
                      (transposed.volume - 1) * transposed.offset_step * weight.element_size();
    transposed.offset_step *= -1;
  }
  return multiply(grad, transposed, reverse, plan);
}

Tensor convolution_backward_weight(const Tensor& features, const Tensor& grad,
                                   const Tensor& neighbors, at::TensorList pairs, int64_t groups) {
  Context context;
  const FloatType type = float_type_of(features);
  const int64_t inputs = features.size(1) / groups;
  Tensor result = allocate({neighbors.size(1), inputs, grad.size(1)}, features.scalar_type());
  launch_weight_gradient(context,
                         {.type = type,
                          .path = choose_path(context, type, groups, inputs, grad.size(1) / groups),
                          .features = grouped(features, groups),
                          .grad = grouped(grad, groups),
                          .pairs = view_pair_list(pairs, neighbors),
                          .result = result.mutable_data_ptr()});
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(convolution_plan_impl, CUDA, convolution_plan);
REGISTER_DEVICE_IMPL(convolution_pairs_impl, CUDA, convolution_pairs);
REGISTER_DEVICE_IMPL(convolution_forward_impl, CUDA, convolution_forward);
REGISTER_DEVICE_IMPL(convolution_normalized_impl, CUDA, convolution_normalized);
REGISTER_DEVICE_IMPL(convolution_backward_input_impl, CUDA, convolution_backward_input);
REGISTER_DEVICE_IMPL(convolution_backward_weight_impl, CUDA, convolution_backward_weight);

}  // namespace voxops::cuda
