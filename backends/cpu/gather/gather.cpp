#include "gather/gather.h"

#include <ATen/OpMathType.h>

#include "support/fill.h"
#include "support/memory.h"
#include "support/threaded.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// The threads gather only once the result is allocated, so that its size counts.
Tensor gather_results(const Tensor& features, const Tensor& rows,
                      const std::optional<Tensor>& weights, bool channels_first) {
  const GatherView view = view_gather(features, rows, channels_first);
  const BatchShape shape = BatchShape::of(features.sizes(), channels_first);
  Tensor output = allocate(shape.with_rows(view.results), features.scalar_type());
  if (rows.numel() == 0 || features.numel() == 0) {
    Threaded<fill_with_zeros>::run(output);
  } else if (weights) {
    const auto blend = channels_first ? Threaded<blend_planes>::run : Threaded<blend_rows>::run;
    blend(view, features, *weights, output);
  } else {
    const auto copy = channels_first ? Threaded<copy_planes>::run : Threaded<copy_rows>::run;
    copy(view, features, output);
  }
  return output;
}

Tensor gather_backward(const Tensor& grad, const std::optional<Tensor>& weights,
                       const Tensor& sources, const Tensor& order, const Tensor& offsets,
                       int64_t points, bool channels_first) {
  const auto shape = BatchShape::of(grad.sizes(), channels_first).with_rows(points);
  if (!weights && !channels_first) {
    const auto [sums, no_winners] = reduce_groups_impl(
        grad.flatten(0, 1), sources, order, offsets, /*crowded=*/true, SUM, /*with_winners=*/false);
    return sums.view(shape);
  }
  Tensor output = allocate(shape, grad.scalar_type());
  if (sources.numel() == 0 || output.numel() == 0) {
    Threaded<fill_with_zeros>::run(output);
  } else if (channels_first) {
    Threaded<planes_backward>::run(sources, grad, weights, output);
  } else {
    Threaded<blend_rows_backward>::run(view_grouping(sources, order, offsets), grad, *weights,
                                       output);
  }
  return output;
}

Tensor gather_weight_gradient(const Tensor& grad, const Tensor& features, const Tensor& rows,
                              bool channels_first) {
  Tensor output = allocate(rows.sizes(), at::toOpMathType(features.scalar_type()));
  if (output.numel() > 0) {
    const auto multiply =
        channels_first ? Threaded<multiply_planes>::run : Threaded<multiply_rows>::run;
    multiply(view_gather(features, rows, channels_first), grad, features, output);
  }
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(gather_impl, CPU, gather_results);
REGISTER_DEVICE_IMPL(gather_backward_impl, CPU, gather_backward);
REGISTER_DEVICE_IMPL(gather_weight_gradient_impl, CPU, gather_weight_gradient);

}  // namespace voxops::cpu
