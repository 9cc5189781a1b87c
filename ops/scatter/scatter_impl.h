#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// Features are float16, bfloat16, float32 or float64; the first two accumulate in float32. Results
// repeat bit for bit. A maximum propagates NaN, and its winner is the lowest row that attains it.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <vector>

#include "voxops/ops/common/reduction.h"
#include "voxops/ops/scatter/reduction_tree.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Required; mmcv's signature. Reduces `feats` [N, C] over equal rows of `coors` ([N, D], int32 or
/// int64), dropping rows with a negative entry. Returns the features [M, C], the coordinates [M, D]
/// in ascending lexicographic order, each point's voxel (int32 [N], -1 if dropped) and each voxel's
/// number of points (int32 [M]). Waits for the device to learn M.
VOXOPS_API extern DeviceTable<std::vector<at::Tensor>(
    const at::Tensor& feats, const at::Tensor& coors, reduce_t reduce_type)>
    dynamic_point_to_voxel_forward_impl;

/// Required; mmcv's signature. Overwrites all of `grad_feats` [N, C], with zeros for dropped
/// points. The other tensors are those of the forward pass; only MAX reads `feats` and
/// `reduced_feats`, and only MEAN `reduce_count`.
VOXOPS_API extern DeviceTable<void(at::Tensor& grad_feats, const at::Tensor& grad_reduced_feats,
                                   const at::Tensor& feats, const at::Tensor& reduced_feats,
                                   const at::Tensor& coors_idx, const at::Tensor& reduce_count,
                                   reduce_t reduce_type)>
    dynamic_point_to_voxel_backward_impl;

/// Reduces `features` [N, C] over a grouping (see grouping_impl.h). Returns [M, C] and, for MAX
/// `with_winners`, the winning rows (int32 [M, C]); otherwise an undefined tensor. An index out of
/// range is a gap, and an empty voxel gives 0 with the winner -1. Without `crowded`, no voxel is
/// worth sharing out among threads. Need not wait.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& features, const at::Tensor& point_to_voxel, const at::Tensor& order,
    const at::Tensor& offsets, bool crowded, reduce_t reduce, bool with_winners)>
    reduce_groups_impl;

/// The gradient [N, C] of reduce_groups_impl, from `grad` [M, C]. Only MEAN is given `offsets`, and
/// only MAX `winners`. A point whose voxel is out of range gets zeros. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& point_to_voxel,
                                         const std::optional<at::Tensor>& offsets,
                                         const std::optional<at::Tensor>& winners, reduce_t reduce)>
    reduce_groups_backward_impl;

inline GroupingView view_grouping(const at::Tensor& point_to_voxel, const at::Tensor& order,
                                  const at::Tensor& offsets) {
  return {.point_to_voxel = point_to_voxel.const_data_ptr<int32_t>(),
          .order = order.const_data_ptr<int32_t>(),
          .offsets = offsets.const_data_ptr<int32_t>(),
          .points = static_cast<int>(order.size(0)),
          .voxels = static_cast<int>(offsets.size(0)) - 1};
}

/// A backend that registers the grouping and reduce_groups kernels can register these two, which
/// are built on them, as its required ones.
VOXOPS_API std::vector<at::Tensor> point_to_voxel_forward_by_groups(const at::Tensor& feats,
                                                                    const at::Tensor& coors,
                                                                    reduce_t reduce_type);
VOXOPS_API void point_to_voxel_backward_by_groups(
    at::Tensor& grad_feats, const at::Tensor& grad_reduced_feats, const at::Tensor& feats,
    const at::Tensor& reduced_feats, const at::Tensor& coors_idx, const at::Tensor& reduce_count,
    reduce_t reduce_type);

}  // namespace voxops
