#include "voxops/ops/regions/checked_scene.h"

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"

namespace voxops::regions {
namespace {

void check_scene_rows(const char* op, const char* name, const at::Tensor& rows, int64_t columns) {
  TORCH_CHECK((rows.dim() == 2 || rows.dim() == 3) && rows.sym_size(-1) == columns, op, ": ", name,
              " must have shape [rows, ", columns, "] or [batch, rows, ", columns, "], got ",
              rows.sym_sizes());
  // A symbolic size is checked when the operator runs.
  const int64_t count = rows.sym_numel().maybe_as_int().value_or(0) / columns;
  TORCH_CHECK(count <= kMaxRows, op, ": ", name, " must have at most ", kMaxRows,
              " rows in all, got ", count);
}

}  // namespace

void check_points_and_boxes(const char* op, const at::Tensor& points, const at::Tensor& boxes) {
  const Argument positions(op, "points", points);
  const Argument extents(op, "boxes", boxes);
  check_scene_rows(op, "points", points, 3);
  check_scene_rows(op, "boxes", boxes, 7);
  positions.floating();
  extents.floating().dims(points.dim()).same_device(positions);
  if (points.dim() == 3) {
    extents.same_rows(positions);
  }
}

CheckedScene::CheckedScene(const char* op, const at::Tensor& given_points,
                           const at::Tensor& given_boxes,
                           const std::optional<at::Tensor>& given_point_offsets,
                           const std::optional<at::Tensor>& given_box_offsets) {
  check_points_and_boxes(op, given_points, given_boxes);
  const bool is_double =
      given_points.scalar_type() == at::kDouble || given_boxes.scalar_type() == at::kDouble;
  points = given_points.to(is_double ? at::kDouble : at::kFloat).contiguous();
  boxes = given_boxes.to(points.scalar_type()).contiguous();

  if (given_point_offsets && given_box_offsets) {
    TORCH_CHECK(points.dim() == 2, op, ": with offsets, points must have shape [rows, 3], got ",
                points.sizes());
    const Argument positions(op, "points", points);
    const Argument starts(op, "point_offsets", *given_point_offsets);
    starts.dims(1).dtype(at::kInt).same_device(positions);
    TORCH_CHECK(given_point_offsets->size(0) > 0, op, ": point_offsets must not be empty");
    Argument(op, "box_offsets", *given_box_offsets)
        .dims(1)
        .dtype(at::kInt)
        .same_rows(starts)
        .same_device(positions);
    point_offsets = given_point_offsets->contiguous();
    box_offsets = given_box_offsets->contiguous();
    return;
  }
  TORCH_CHECK(!given_point_offsets && !given_box_offsets, op,
              ": point_offsets and box_offsets must be given together");
  if (points.dim() == 2) {
    points = points.unsqueeze(0);
    boxes = boxes.unsqueeze(0);
  }
}

}  // namespace voxops::regions
