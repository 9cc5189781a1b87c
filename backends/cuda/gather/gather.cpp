#include "gather/gather.h"

#include <ATen/OpMathType.h>

#include "segments/segments.h"
#include "support/fill.h"
#include "support/tensors.h"
#include "voxops/ops/gather/gather_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Tensor gather_results(const Tensor& features, const Tensor& rows,
                      const std::optional<Tensor>& weights, bool channels_first) {
  const Context context;
  const BatchShape shape = BatchShape::of(features.sizes(), channels_first);
  Tensor output = allocate(shape.with_rows(rows.size(1)), features.scalar_type());
  if (rows.numel() == 0 || features.numel() == 0) {
    fill_bytes(context, output.mutable_data_ptr(), static_cast<int64_t>(output.nbytes()), 0);
    return output;
  }
  const GatherArguments arguments{.view = view_gather(features, rows, channels_first),
                                  .type = float_type_of(features),
                                  .features = features.const_data_ptr(),
                                  .weights = weights ? weights->const_data_ptr() : nullptr,
                                  .output = output.mutable_data_ptr()};
  if (channels_first) {
    launch_gather_planes(context, arguments);
  } else {
    launch_gather_rows(context, arguments);
  }
  return output;
}

/// The sums read results in the order of their points, which is no order at all. Each such read
/// fills its sectors only if a result's channels lie side by side, so planes are interleaved first.
Tensor gather_backward(const Tensor& grad, const std::optional<Tensor>& weights,
                       const Tensor& sources, const Tensor& order, const Tensor& offsets,
                       int64_t points, bool channels_first) {
  Context context;
  const BatchShape shape = BatchShape::of(grad.sizes(), channels_first);
  const FloatType type = float_type_of(grad);
  Tensor output = allocate(shape.with_rows(points), grad.scalar_type());
  const void* rows = grad.const_data_ptr();
  if (channels_first && shape.channels > 1) {
    std::byte* interleaved = std::get<0>(context.scratch<std::byte>(grad.nbytes()));
    launch_interleave_planes(context, {.planes = rows,
                                       .type = type,
                                       .samples = static_cast<int>(shape.samples),
                                       .rows = static_cast<int>(shape.rows),
                                       .channels = shape.channels,
                                       .output = interleaved});
    rows = interleaved;
  }
  launch_sum_uses(context, {.rows = rows,
                            .type = type,
                            .channels = shape.channels,
                            .weights = weights ? weights->const_data_ptr() : nullptr,
                            .uses_per_row = weights ? static_cast<int>(weights->size(2)) : 1,
                            .groups = view_grouping(sources, order, offsets),
                            .plane = channels_first ? static_cast<int>(points) : 1,
                            .output = output.mutable_data_ptr()});
  return output;
}

Tensor gather_weight_gradient(const Tensor& grad, const Tensor& features, const Tensor& rows,
                              bool channels_first) {
  const Context context;
  Tensor output = allocate(rows.sizes(), at::toOpMathType(features.scalar_type()));
  launch_gather_weight_gradient(context, {.view = view_gather(features, rows, channels_first),
                                          .type = float_type_of(features),
                                          .grad = grad.const_data_ptr(),
                                          .features = features.const_data_ptr(),
                                          .output = output.mutable_data_ptr()});
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(gather_impl, CUDA, gather_results);
REGISTER_DEVICE_IMPL(gather_backward_impl, CUDA, gather_backward);
REGISTER_DEVICE_IMPL(gather_weight_gradient_impl, CUDA, gather_weight_gradient);

}  // namespace voxops::cuda
