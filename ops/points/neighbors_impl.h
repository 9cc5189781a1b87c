#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// A search looks among `points` for the neighbours of `queries`. Both have the same D >= 1 columns,
// and are both float32 or both float64. A query meets only the points of its own sample.
//   dense    points [B, N, D] and queries [B, M, D], with no offsets. Results index the axis N.
//   stacked  points [N, D] and queries [M, D], with int32 offsets [B + 1] for each. Results are
//            rows of `points`. A row outside every sample meets nothing. Offsets are read as
//            SampleRows reads them. If they descend, the result may be any rows or -1, but no
//            access is out of bounds.
// Below, [queries] stands for [B, M] or [M]. distance.h defines the squared distance, bit for bit.
// A pair whose squared distance is NaN or infinite is never a match. `k` is positive, and may
// exceed N. No kernel waits for the device.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "voxops/ops/common/batch.h"
#include "voxops/ops/points/distance.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Returns each query's k nearest points as int32 [queries, k], and their squared distances
/// [queries, k]. They ascend by distance, and then by row. Slots that are left over hold -1 and
/// infinity.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& points, const at::Tensor& queries,
    const std::optional<at::Tensor>& point_offsets, const std::optional<at::Tensor>& query_offsets,
    int64_t k)>
    nearest_neighbors_impl;

/// int32 [queries, k]: the k lowest rows among the points that points::Shell::of(min_radius,
/// radius) holds, in ascending order and followed by -1. Neither radius is negative or NaN.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& queries,
                                         const std::optional<at::Tensor>& point_offsets,
                                         const std::optional<at::Tensor>& query_offsets,
                                         double min_radius, double radius, int64_t k)>
    ball_query_impl;

/// A ball query that looks only into the cells of a grid around each query.
///
/// - `points` [N, 3] and `queries` [M, 3].
/// - `table`: int32 [B, G0, G1, G2], a row of `points` for each cell. Any other value is a gap.
/// - `cells`: int32 [M, 4], each query's sample and cell. It may lie outside the table.
/// - `reach`: three numbers that are not negative. A query visits the table's cells that lie at
///   most so many cells from its own on each axis, in the table's order.
///
/// Returns int32 [M, k]: the first k rows whose squared distance is *at most* the square of
/// `radius`, which is rounded to the points' dtype first, and then -1.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& queries,
                                         const at::Tensor& table, const at::Tensor& cells,
                                         at::IntArrayRef reach, double radius, int64_t k)>
    voxel_query_impl;

}  // namespace voxops
