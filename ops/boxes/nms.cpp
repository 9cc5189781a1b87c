#include "voxops/ops/boxes/nms.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include "voxops/ops/boxes/box.h"
#include "voxops/ops/boxes/nms_impl.h"
#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/row_counts.h"

namespace voxops {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

void check_nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
               const NmsOptions& options) {
  const Argument rows("nms", "boxes", boxes);
  rows.dims(2).floating();
  const int64_t width = boxes.size(1);
  TORCH_CHECK(width == box_math::kUprightColumns || width == box_math::kRectangleColumns ||
                  width == box_math::kBoxColumns,
              "nms: boxes must have 4, 5 or 7 columns, got shape ", boxes.sizes());
  TORCH_CHECK(boxes.size(0) <= kMaxNmsBoxes, "nms: boxes must have at most ", kMaxNmsBoxes,
              " rows, got ", boxes.size(0));
  Argument("nms", "scores", scores).dims(1).floating().same_rows(rows).same_device(rows);
  if (options.classes) {
    Argument("nms", "classes", *options.classes).dims(1).index().same_rows(rows).same_device(rows);
  }
  if (options.offsets) {
    Argument("nms", "offsets", *options.offsets).dims(1).dtype(at::kInt).same_device(rows);
    TORCH_CHECK(options.offsets->size(0) > 0, "nms: offsets must have at least one entry");
  }
  TORCH_CHECK(iou_threshold >= 0 && iou_threshold <= 1,
              "nms: iou_threshold must lie in [0, 1], got ", iou_threshold);
  TORCH_CHECK(options.max_count.value_or(0) >= 0, "nms: max_count must not be negative, got ",
              options.max_count.value_or(0));
}

/// The results of suppress_boxes_impl, and the offsets that it was given.
struct Suppression {
  Tensor kept;
  Tensor counts;
  OptionalTensor offsets;
};

Suppression sort_and_suppress(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                              const NmsOptions& options) {
  const int64_t rows = boxes.size(0);
  OptionalTensor offsets;
  if (options.offsets) {
    // Checking the offsets would mean waiting for the device, so they are made valid there.
    offsets = std::get<0>(options.offsets->clamp(0, rows).cummax(0)).contiguous();
  }
  const auto [order, eligible] =
      order_by_score_impl(widened(scores).contiguous(), offsets, options.score_threshold);
  OptionalTensor classes;
  if (options.classes) {
    classes = options.classes->to(at::kLong).contiguous();
  }
  auto [kept, counts] =
      suppress_boxes_impl(widened(boxes).contiguous(), order, eligible, classes, offsets,
                          iou_threshold, std::min(options.max_count.value_or(rows), rows));
  return {.kept = kept, .counts = counts, .offsets = offsets};
}

Tensor nms_kernel(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                  const OptionalTensor& classes, const OptionalTensor& offsets,
                  std::optional<double> score_threshold, std::optional<int64_t> max_count) {
  const NmsOptions options{classes, offsets, score_threshold, max_count};
  check_nms(boxes, scores, iou_threshold, options);
  const Suppression found = sort_and_suppress(boxes, scores, iou_threshold, options);
  return offsets ? found.kept.masked_select(found.kept.ge(0))
                 : found.kept.resize_({found.counts.item<int64_t>()});
}
using Nms = detail::Operator<"_nms", nms_kernel>;

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
Tensor nms_padded_kernel(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                         const OptionalTensor& classes, const OptionalTensor& offsets,
                         std::optional<double> score_threshold, c10::SymInt slot_count) {
  const int64_t max_count = slot_count.expect_int();
  const NmsOptions options{classes, offsets, score_threshold, max_count};
  check_nms(boxes, scores, iou_threshold, options);
  const int64_t samples = offsets ? offsets->size(0) - 1 : 1;
  const int64_t most = detail::most_rows_for_each(samples);
  TORCH_CHECK(max_count <= most, "nms: max_count must be at most ", most, " for ", samples,
              " sample(s), got ", max_count);
  const Suppression found = sort_and_suppress(boxes, scores, iou_threshold, options);
  const int64_t rows = boxes.size(0);
  if (!found.offsets) {
    return at::constant_pad_nd(found.kept, {0, max_count - rows}, -1);
  }
  // A slot past its sample's count reads a -1 that is put after the last place.
  const Tensor slots = at::arange(max_count, found.kept.options());
  const Tensor places = (found.offsets->narrow(0, 0, samples).unsqueeze(1).add(slots))
                            .masked_fill_(slots.ge(found.counts.unsqueeze(1)), rows);
  return at::constant_pad_nd(found.kept, {0, 1}, -1).take(places);
}
using NmsPadded = detail::Operator<"_nms_padded", nms_padded_kernel>;
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
           const NmsOptions& options) {
  return Nms::call(boxes, scores, iou_threshold, options.classes, options.offsets,
                   options.score_threshold, options.max_count);
}

Tensor nms_padded(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                  const NmsOptions& options) {
  TORCH_CHECK(options.max_count.has_value(), "nms_padded: max_count must be given");
  return NmsPadded::call(boxes, scores, iou_threshold, options.classes, options.offsets,
                         options.score_threshold, *options.max_count);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.boxes");
  Nms::define(library, {"(Tensor boxes, Tensor scores, float iou_threshold, Tensor? classes,"
                        " Tensor? offsets, float? score_threshold, int? max_count) -> Tensor"});
  NmsPadded::define(library,
                    {"(Tensor boxes, Tensor scores, float iou_threshold, Tensor? classes,"
                     " Tensor? offsets, float? score_threshold, SymInt max_count) -> Tensor"});
}

}  // namespace voxops
