#include "boxes/boxes.h"

#include "support/tensors.h"
#include "voxops/ops/boxes/nms_impl.h"
#include "voxops/ops/boxes/overlap_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

BoxMatrix box_matrix_of(const Tensor& boxes) {
  return {.data = boxes.const_data_ptr(),
          .is_double = boxes.scalar_type() == at::kDouble,
          .rows = rows_of(boxes),
          .width = static_cast<int>(boxes.size(1))};
}

/// Without offsets, all rows are one sample.
SampleRows stacked_samples(const Tensor& rows, const std::optional<Tensor>& offsets) {
  return {.offsets = offsets ? offsets->const_data_ptr<int32_t>() : nullptr,
          .rows = rows_of(rows),
          .samples = offsets ? rows_of(*offsets) - 1 : 1};
}

Tensor pairwise_overlap(const Tensor& first, const Tensor& second, OverlapMode mode) {
  Context context;
  Tensor result = allocate({first.size(0), second.size(0)}, first.scalar_type());
  if (result.numel() > 0) {
    launch_pairwise_overlap(context, box_matrix_of(first), box_matrix_of(second), mode,
                            result.mutable_data_ptr());
  }
  return result;
}

Tensor aligned_overlap(const Tensor& first, const Tensor& second, OverlapMode mode) {
  Context context;
  Tensor result = allocate({first.size(0)}, first.scalar_type());
  launch_aligned_overlap(context, box_matrix_of(first), box_matrix_of(second), mode,
                         result.mutable_data_ptr());
  return result;
}

std::tuple<Tensor, Tensor> aligned_overlap_backward(const Tensor& grad, const Tensor& first,
                                                    const Tensor& second, OverlapMode mode) {
  Context context;
  const Tensor first_grad = allocate(first.sizes(), first.scalar_type());
  const Tensor second_grad = allocate(second.sizes(), second.scalar_type());
  launch_aligned_overlap_backward(context, box_matrix_of(first), box_matrix_of(second), mode,
                                  {.of_result = grad.const_data_ptr(),
                                   .of_first = first_grad.mutable_data_ptr(),
                                   .of_second = second_grad.mutable_data_ptr()});
  return {first_grad, second_grad};
}

std::tuple<Tensor, Tensor> order_by_score(const Tensor& scores,
                                          const std::optional<Tensor>& offsets,
                                          std::optional<double> threshold) {
  // Counting saves a sort's launches, but its work grows with the square of the rows.
  constexpr int64_t kMostToCount = 16384;
  if (scores.size(0) > kMostToCount) {
    return detail::order_by_sorting(scores, offsets, threshold);
  }
  Context context;
  const Tensor order = allocate(scores.sizes(), at::kLong);
  const Tensor eligible = allocate(scores.sizes(), at::kBool);
  launch_order_by_score(context, {.scores = scores.const_data_ptr(),
                                  .is_double = scores.scalar_type() == at::kDouble,
                                  .rows = stacked_samples(scores, offsets),
                                  .has_threshold = threshold.has_value(),
                                  .threshold = threshold.value_or(0),
                                  .order = order.mutable_data_ptr<int64_t>(),
                                  .eligible = eligible.mutable_data_ptr<bool>()});
  return {order, eligible};
}

std::tuple<Tensor, Tensor> suppress_boxes(const Tensor& boxes, const Tensor& order,
                                          const Tensor& eligible,
                                          const std::optional<Tensor>& classes,
                                          const std::optional<Tensor>& offsets,
                                          double iou_threshold, int64_t max_count) {
  Context context;
  const SampleRows places = stacked_samples(boxes, offsets);
  const Tensor kept = allocate({boxes.size(0)}, at::kLong);
  const Tensor counts = allocate({places.samples}, at::kLong);
  launch_suppress_boxes(context, {.boxes = box_matrix_of(boxes),
                                  .order = order.const_data_ptr<int64_t>(),
                                  .eligible = eligible.const_data_ptr<bool>(),
                                  .classes = classes ? classes->const_data_ptr<int64_t>() : nullptr,
                                  .places = places,
                                  .iou_threshold = iou_threshold,
                                  .max_count = static_cast<int>(max_count),
                                  .kept = kept.mutable_data_ptr<int64_t>(),
                                  .counts = counts.mutable_data_ptr<int64_t>()});
  return {kept, counts};
}

}  // namespace

REGISTER_DEVICE_IMPL(pairwise_overlap_impl, CUDA, pairwise_overlap);
REGISTER_DEVICE_IMPL(aligned_overlap_impl, CUDA, aligned_overlap);
REGISTER_DEVICE_IMPL(aligned_overlap_backward_impl, CUDA, aligned_overlap_backward);
REGISTER_DEVICE_IMPL(order_by_score_impl, CUDA, order_by_score);
REGISTER_DEVICE_IMPL(suppress_boxes_impl, CUDA, suppress_boxes);

}  // namespace voxops::cuda
