#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace voxops::regions {

/// Checks the points and the boxes of the operator `op`. It also takes a tracer's tensors.
void check_points_and_boxes(const char* op, const at::Tensor& points, const at::Tensor& boxes);

/// Checks that `features` has a row for each point, and returns those of all samples as a matrix.
at::Tensor features_of_points(const char* op, const at::Tensor& points, const at::Tensor& features);

/// A caller's arguments, checked and put in the form that regions_impl.h calls a scene. A single
/// sample becomes a dense batch of one, so results need the caller's shape back.
struct CheckedScene {
  CheckedScene(const char* op, const at::Tensor& given_points, const at::Tensor& given_boxes,
               const std::optional<at::Tensor>& given_point_offsets,
               const std::optional<at::Tensor>& given_box_offsets);

  int64_t box_count() const { return boxes.numel() / boxes.size(-1); }

  at::Tensor points;
  at::Tensor boxes;
  std::optional<at::Tensor> point_offsets;
  std::optional<at::Tensor> box_offsets;
};

}  // namespace voxops::regions
