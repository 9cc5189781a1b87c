#include "voxops/ops/boxes/nms_impl.h"

#include <ATen/ops/searchsorted.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <vector>

#include "voxops/ops/boxes/box_tensors.h"

namespace voxops {
namespace {

using at::Tensor;

/// NMS of one sample in ATen calls. It settles a few hundred boxes among themselves, lets the kept
/// ones thin out all the rest, and repeats.
template <class Shape>
struct TensorSuppressor {
  Shape shapes;
  std::optional<Tensor> classes;
  double iou_threshold;

  /// bool [E, L]: whether each of the rows `earlier` would suppress each of the rows `later`.
  Tensor conflicts(const Tensor& earlier, const Tensor& later) const {
    const Shape a = box_math::take(shapes, earlier);
    const Shape b = box_math::take(shapes, later);
    Tensor near = box_math::each_meets(a, b);
    if (classes) {
      near &= classes->index_select(0, earlier).unsqueeze(1) == classes->index_select(0, later);
    }
    const Tensor pairs = near.nonzero();
    if (pairs.size(0) == 0) {
      return near;
    }
    const Tensor iou =
        box_math::iou(box_math::take(a, pairs.select(1, 0)), box_math::take(b, pairs.select(1, 1)));
    return near.masked_scatter(near, iou > iou_threshold);
  }

  /// Those of `rows` that survive each other. Step k leaves the first k flags final, so the one
  /// state that repeats is the greedy result.
  Tensor settle(const Tensor& rows) const {
    const Tensor suppresses = conflicts(rows, rows).triu(1);
    Tensor kept = suppresses.new_ones({rows.size(0)});
    while (true) {
      const Tensor next = (suppresses & kept.unsqueeze(1)).any(0).logical_not();
      if (next.equal(kept)) {
        return rows.masked_select(kept);
      }
      kept = next;
    }
  }

  /// Those of `rows` that none of `kept` suppresses.
  Tensor survivors(const Tensor& rows, const Tensor& kept) const {
    const Tensor suppressed = rows.new_empty({rows.size(0)}, at::kBool);
    const int64_t step = box_math::kPairsAtOnce / kept.size(0);
    for (int64_t first = 0; first < rows.size(0); first += step) {
      suppressed.slice(0, first, first + step)
          .copy_(conflicts(kept, rows.slice(0, first, first + step)).any(0));
    }
    return rows.masked_select(suppressed.logical_not());
  }

  /// Writes the kept ones of `rows` to `output` until that is full, and returns their number.
  int64_t run(Tensor rows, const Tensor& output) const {
    constexpr int64_t kSettledAtOnce = 256;
    int64_t count = 0;
    while (rows.size(0) > 0 && count < output.size(0)) {
      const Tensor kept =
          settle(rows.slice(0, 0, kSettledAtOnce)).slice(0, 0, output.size(0) - count);
      output.narrow(0, count, kept.size(0)).copy_(kept);
      count += kept.size(0);
      rows = survivors(rows.slice(0, kSettledAtOnce), kept);
    }
    return count;
  }
};

std::tuple<Tensor, Tensor> default_suppress_boxes(const Tensor& boxes, const Tensor& order,
                                                  const Tensor& eligible,
                                                  const std::optional<Tensor>& classes,
                                                  const std::optional<Tensor>& offsets,
                                                  double iou_threshold, int64_t max_count) {
  const Tensor borders =
      offsets ? offsets->to(at::kCPU, at::kLong) : at::tensor({int64_t{0}, boxes.size(0)});
  const int64_t* border = borders.const_data_ptr<int64_t>();
  const Tensor kept = order.new_full({order.size(0)}, -1);
  std::vector<int64_t> counts(borders.size(0) - 1);
  const auto suppress = [&]<class Shape>(const Shape& shapes) {
    const TensorSuppressor<Shape> suppressor{shapes, classes, iou_threshold};
    for (size_t sample = 0; sample < counts.size(); ++sample) {
      const Tensor rows = order.slice(0, border[sample], border[sample + 1]);
      counts[sample] =
          suppressor.run(rows.masked_select(eligible.index_select(0, rows)),
                         kept.narrow(0, border[sample], std::min(rows.size(0), max_count)));
    }
  };
  if (boxes.size(1) == box_math::kUprightColumns) {
    const std::vector<Tensor> sides = boxes.unbind(1);
    suppress(box_math::Bounds<Tensor>{sides[0], sides[1], sides[2], sides[3]});
  } else {
    suppress(box_math::boxes_in(boxes));
  }
  return {kept, at::tensor(counts).to(boxes.device())};
}

}  // namespace

std::tuple<Tensor, Tensor> detail::order_by_sorting(const Tensor& scores,
                                                    const std::optional<Tensor>& offsets,
                                                    std::optional<double> threshold) {
  Tensor order = scores.argsort(/*stable=*/true, 0, /*descending=*/true);
  if (offsets) {
    const Tensor samples =
        at::searchsorted(*offsets, order.to(at::kInt), /*out_int32=*/true, /*right=*/true);
    order = order.index_select(0, samples.argsort(/*stable=*/true, 0, /*descending=*/false));
  }
  // Either comparison is false for NaN.
  return {order, threshold ? scores.gt(*threshold) : scores.eq(scores)};
}

VOXOPS_DEFINE_IMPL(order_by_score_impl, detail::order_by_sorting);
VOXOPS_DEFINE_IMPL(suppress_boxes_impl, default_suppress_boxes);

}  // namespace voxops
