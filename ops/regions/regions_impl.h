#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// A scene is a batch of points (x, y, z) and boxes (x, y, z, dx, dy, dz, yaw), both float32 or both
// float64. A point meets only the boxes of its own sample. There are two forms:
//   dense    points [B, N, 3] and boxes [B, M, 7], with no offsets
//   stacked  points [N, 3] and boxes [M, 7], with int32 offsets [B + 1] for each. Sample b has the
//            rows from offsets[b] up to, not including, offsets[b + 1]; other rows are gaps.
//            Offsets that descend may give any result, but no access out of bounds.
// Below, [points] and [boxes] stand for those shapes without their last axis, and a point's row
// counts through the whole batch. box_frame.h defines which points a box holds, bit for bit.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "voxops/ops/common/batch.h"
#include "voxops/ops/regions/scene_view.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// int32 [points]: the lowest box that holds each point, as an index into the axis M, or -1. Does
/// not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& boxes,
                                         const std::optional<at::Tensor>& point_offsets,
                                         const std::optional<at::Tensor>& box_offsets)>
    first_box_impl;

/// [B, N, M] for a dense scene: 1 where the box holds the point, else 0. `dtype` is bool or int32.
/// Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& boxes,
                                         at::ScalarType dtype)>
    box_mask_impl;

/// Returns int32 `rows` [boxes, slots] and `counts` [boxes]. A box's count is the number of its
/// points, but at most `slots`, which is positive. Slot j has the row of its point number j mod
/// count, in row order, or -1 if the box is empty. Does not wait.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& points, const at::Tensor& boxes,
    const std::optional<at::Tensor>& point_offsets, const std::optional<at::Tensor>& box_offsets,
    int64_t slots)>
    box_slots_impl;

/// Lists the P pairs of a box and a point in it, by box and then by point. Returns int32 `rows`
/// [P], the points, and `cells` [P], flat indices into [boxes, *grid] for a `grid` of three sizes.
/// After a cell's first `capacity` pairs, its others get the cell -1. Waits for the device to learn
/// P, and calls regions::check_pair_count() before it allocates for them.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& points, const at::Tensor& boxes,
    const std::optional<at::Tensor>& point_offsets, const std::optional<at::Tensor>& box_offsets,
    at::IntArrayRef grid, int64_t capacity)>
    box_cells_impl;

/// [P, C]: the rows of the floating `features` [N, C] at the int32 `rows` [P], and zeros where that
/// is out of range. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& rows)>
    take_rows_impl;

namespace regions {

/// Throws if there are more than kMaxRows.
VOXOPS_API void check_pair_count(int64_t pairs);

inline Xyz<int> grid_of(at::IntArrayRef sizes) {
  return {static_cast<int>(sizes[0]), static_cast<int>(sizes[1]), static_cast<int>(sizes[2])};
}

/// Calls `body` with the scene as a SceneView<float> or a SceneView<double>.
template <class Body>
void with_scene(const at::Tensor& points, const at::Tensor& boxes,
                const std::optional<at::Tensor>& point_offsets,
                const std::optional<at::Tensor>& box_offsets, const Body& body) {
  const auto view_as = [&]<class Real>(Real) {
    return SceneView<Real>{.points = points.const_data_ptr<Real>(),
                           .boxes = boxes.const_data_ptr<Real>(),
                           .point_rows = view_samples(points, point_offsets),
                           .box_rows = view_samples(boxes, box_offsets)};
  };
  if (points.scalar_type() == at::kDouble) {
    body(view_as(double{}));
  } else {
    body(view_as(float{}));
  }
}

}  // namespace regions
}  // namespace voxops
