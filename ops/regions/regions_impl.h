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
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/reduction.h"
#include "voxops/ops/regions/box_frame.h"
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

/// Cuts each box into a `grid` of three sizes, which makes K cells in the order [boxes, *grid].
/// Each cell reduces the float32 or float64 `features` [rows, C] of its first `capacity` points. A
/// maximum propagates NaN, and its winner is the lowest row that attains it. Returns:
///
/// - `pooled` [K, C], with zeros for an empty cell.
/// - `counts`, int32 [K]: how many points each cell has used.
/// - `decisive_rows`, int32, with -1 for an empty cell. For MAX they are the winners [K, C].
///   Otherwise they are [K, 1], the last row that each cell has used.
///
/// A kernel does not wait for the device. The default does.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& points, const at::Tensor& boxes,
    const std::optional<at::Tensor>& point_offsets, const std::optional<at::Tensor>& box_offsets,
    const at::Tensor& features, at::IntArrayRef grid, int64_t capacity, reduce_t reduce)>
    pool_cells_impl;

/// The gradient [rows, C] of pool_cells_impl's features, from `grad` [K, C] and its other results.
/// A kernel does not wait for the device. The default does.
VOXOPS_API extern DeviceTable<at::Tensor(
    const at::Tensor& points, const at::Tensor& boxes,
    const std::optional<at::Tensor>& point_offsets, const std::optional<at::Tensor>& box_offsets,
    const at::Tensor& grad, const at::Tensor& counts, const at::Tensor& decisive_rows,
    at::IntArrayRef grid, reduce_t reduce)>
    pool_cells_backward_impl;

/// A copy of float32 or float64 `boxes` [..., 7] in which z has risen by half of dz. It converts
/// boxes whose z is their bottom, as mmcv's is. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& boxes)> centre_boxes_impl;

}  // namespace voxops
