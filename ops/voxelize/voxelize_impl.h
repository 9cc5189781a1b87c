#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// `points` is a floating [N, C], x y z first. VoxelGrid::locate() defines a point's cell.
// Coordinates are int32, in z, y, x order. Voxels are numbered by their first point, and each keeps
// its first `max_points` points. Past `max_voxels`, points still fill the voxels that exist.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <vector>

#include "voxops/ops/voxelize/samples.h"
#include "voxops/ops/voxelize/voxel_grid.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Required; mmcv's signature. Overwrites `coors` [N, 3] with each point's cell, or -1 three times.
/// There are three sizes and six bounds, and `NDim` is 3. Does not wait.
VOXOPS_API extern DeviceTable<void(const at::Tensor& points, at::Tensor& coors,
                                   std::vector<float> voxel_size, std::vector<float> coors_range,
                                   int NDim)>
    dynamic_voxelize_forward_impl;

using HardVoxelizeForward = int(const at::Tensor& points, at::Tensor& voxels, at::Tensor& coors,
                                at::Tensor& num_points_per_voxel, std::vector<float> voxel_size,
                                std::vector<float> coors_range, int max_points, int max_voxels,
                                int NDim);

/// Required; mmcv's signature. Fills the first M rows of the zeroed `voxels` [max_voxels,
/// max_points, C], `coors` [max_voxels, 3] and `num_points_per_voxel` (int32), and returns M.
VOXOPS_API extern DeviceTable<HardVoxelizeForward> hard_voxelize_forward_impl;

/// mmcv's variant that may choose other voxels and points. Its default is the deterministic one.
VOXOPS_API extern DeviceTable<HardVoxelizeForward> nondeterministic_hard_voxelize_forward_impl;

/// Hard voxelization into outputs of the exact size. `sample_offsets` (int64 [B + 1], ascending
/// from 0 to N) cuts the points into a batch: `max_voxels` then holds per sample, and coordinates
/// gain a leading sample column. Returns voxels [M, max_points, C] padded with zeros, coordinates,
/// counts (int32 [M]) and each point's slot (int32 [N]: voxel * max_points + place, or -1).
/// Waits for the device to learn M, and passes it to check_slot_count() before allocating.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& points, const std::optional<at::Tensor>& sample_offsets,
    const VoxelGrid& grid, int max_points, int max_voxels)>
    hard_voxelize_batch_impl;

/// Gives each point the row of `grad` [M, max_points, C] at its slot, or zeros if that is out of
/// range. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& point_to_slot)>
    hard_voxelize_backward_impl;

inline Samples samples_of(const at::Tensor& points, const std::optional<at::Tensor>& offsets) {
  return {.offsets = offsets ? offsets->const_data_ptr<int64_t>() : nullptr,
          .count = offsets ? static_cast<int>(offsets->size(0)) - 1 : 1,
          .points = static_cast<int>(points.size(0))};
}

/// Throws unless there are at most kMaxRows slots.
VOXOPS_API void check_slot_count(int64_t voxels, int max_points);

/// A backend that registers hard_voxelize_batch_impl can register this, which is built on it, as
/// its hard_voxelize_forward_impl.
VOXOPS_API HardVoxelizeForward hard_voxelize_forward_by_batch;

/// The grid as the two vectors of mmcv's signatures.
std::vector<float> sizes_of(const VoxelGrid& grid);
std::vector<float> range_of(const VoxelGrid& grid);

}  // namespace voxops
