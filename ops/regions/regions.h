#pragma once

// Points in boxes, and the pooling of their features.
//
// A point is (x, y, z). A box is (x, y, z, dx, dy, dz, yaw), with z at its centre and yaw turning
// +x towards +y. Its top and bottom are inside it, and its sides are not.
//
// `points` and `boxes` are [N, 3] and [M, 7], or a batch of [B, N, 3] and [B, M, 7]. Samples of
// different sizes are stacked as [N, 3] and [M, 7], with SceneOffsets.

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string>

#include "voxops/registry/export.h"

namespace voxops {

/// Where each sample's rows start, and then where the last one's end: ascending int32 [B + 1] on
/// the points' device. Give both or neither. A row in no sample meets nothing.
struct SceneOffsets {
  std::optional<at::Tensor> points;
  std::optional<at::Tensor> boxes;
};

/// int32 [..., N]: the lowest box that holds each point, or -1.
VOXOPS_API at::Tensor points_in_boxes(const at::Tensor& points, const at::Tensor& boxes,
                                      const SceneOffsets& offsets = {});

/// bool [..., N, M]: whether each box holds each point.
VOXOPS_API at::Tensor points_in_boxes_mask(const at::Tensor& points, const at::Tensor& boxes);

struct RoiAwareOptions {
  std::string reduce = "max";           ///< or "mean" or "sum"
  std::optional<int64_t> max_points{};  ///< a cell uses only its first so many points
};

/// [..., M, *grid, C]: cuts each box into `grid` cells along its own axes, and reduces `features`
/// [..., N, C] over each cell's points. An empty cell gives 0. Differentiable in the features.
VOXOPS_API at::Tensor roi_aware_pool(const at::Tensor& points, const at::Tensor& features,
                                     const at::Tensor& boxes, std::array<int64_t, 3> grid,
                                     const RoiAwareOptions& options = {},
                                     const SceneOffsets& offsets = {});

struct RoiPoints {
  at::Tensor features;  ///< [..., M, num_points, C], with zeros for an empty box
  at::Tensor counts;    ///< int32 [..., M]: how many different points each box has there
};

/// The `features` [..., N, C] of each box's first `num_points` points. If it has fewer, they repeat
/// in turn. Differentiable in the features.
VOXOPS_API RoiPoints roi_point_pool(const at::Tensor& points, const at::Tensor& features,
                                    const at::Tensor& boxes, int64_t num_points,
                                    const SceneOffsets& offsets = {});

}  // namespace voxops
