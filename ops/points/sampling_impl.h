#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/common/batch.h"
#include "voxops/ops/points/distance.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Farthest point sampling of float32 or float64 `points` with D = 1 to 3 columns. Only points
/// whose coordinates are all finite take part. Each pick is the point whose squared distance (see
/// distance.h) to its nearest earlier pick is largest, and the lowest row among equals. So a
/// sample's first pick is its first point, and so is every pick once no distance above 0 is left.
/// A sample without points has only picks of -1. There are two forms:
///
/// - Dense: `points` [B, N, D], and no offsets. Returns int32 [B, count], as indices into axis N.
/// - Stacked: `points` [N, D], and int32 [B + 1] `offsets` and `pick_offsets`. Sample b has the
///   rows from offsets[b] up to offsets[b + 1]. Returns int32 [count] with rows of `points`, in
///   which sample b has the entries from pick_offsets[b] up to pick_offsets[b + 1], and all others
///   are -1. Offsets are read as SampleRows reads them. If they descend, the result may be any rows
///   or -1, but no access is out of bounds.
///
/// A kernel does not wait for the device.
VOXOPS_API extern DeviceTable<at::Tensor(
    const at::Tensor& points, const std::optional<at::Tensor>& offsets,
    const std::optional<at::Tensor>& pick_offsets, int64_t count)>
    farthest_points_impl;

/// The dense form of farthest_points_impl on float32 or float64 `distances` [B, N, N], in which
/// [b, i, j] is the distance from the pick i to the point j. Point j takes part unless [b, j, j] is
/// NaN. Any other NaN leaves a point's distance as it was, and a negative distance counts as 0.
/// Returns int32 [B, count]. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& distances, int64_t count)>
    farthest_by_distance_impl;

}  // namespace voxops
