#pragma once

// Counted forms of the operators whose sizes depend on the data. They work on buffers of a fixed
// capacity, so that a whole network can run as one CUDA graph.
//
// A *count* is an int32 scalar on the device. That many rows of a matrix are *live*, or all of them
// if it has fewer. The others are *padding*, which may hold anything and changes no result.
//
// An operator that would wait for the device to learn its number of rows gives `capacity` >= 1 rows
// instead, padded with zeros, and a *tally*. That is int32 [2]: the number of rows that it found,
// and 1 in place of throwing, or else 0. If it failed, or found more than the capacity, its other
// results hold unspecified values. Those are still safe to pass to any operator.
//
// Kernels receive checked, contiguous tensors, and should not wait for the device. The defaults
// do: they cut off the padding, call the usual `_impl`, and pad its results.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <vector>

#include "voxops/ops/voxelize/voxel_grid.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// unique_rows_impl of the live `rows`, which are int32 or int64. With a `stride` they are int32
/// coordinates, and are first floored as in coarsen_impl. Returns the distinct rows, `index`,
/// `inverse` and the tally. Every entry of `inverse` is below the capacity, whatever the tally.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& rows, const at::Tensor& count, at::IntArrayRef stride, int64_t capacity)>
    counted_distinct_impl;

/// expand_impl of the live `coords`, and the tally. The padding of the table holds gaps.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& coords, const at::Tensor& count, at::ArrayRef<int32_t> offsets,
    at::IntArrayRef grid, at::IntArrayRef extent, bool with_table, int64_t capacity)>
    counted_expand_impl;

/// Whatever speeds up counted_search_impl in the live `coords`. The default is no plan.
VOXOPS_API extern DeviceTable<std::vector<at::Tensor>(const at::Tensor& coords,
                                                      const at::Tensor& count)>
    counted_search_plan_impl;

/// neighbor_search_impl of the live `queries` in the live `coords`. Padded queries get gaps.
VOXOPS_API extern DeviceTable<at::Tensor(
    const at::Tensor& coords, const at::Tensor& count, at::TensorList plan,
    const at::Tensor& queries, const at::Tensor& query_count, at::ArrayRef<int32_t> offsets)>
    counted_search_impl;

/// group_points_impl, and the tally. The padded voxels are empty. It needs no count, since a point
/// with a negative coordinate is dropped.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor,
                                         at::Tensor>(const at::Tensor& coords, int64_t capacity)>
    counted_group_points_impl;

/// hard_voxelize_batch_impl, and the tally. It needs no count, since a point with a NaN is dropped.
VOXOPS_API extern DeviceTable<
    std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
        const at::Tensor& points, const std::optional<at::Tensor>& sample_offsets,
        const VoxelGrid& grid, int max_points, int max_voxels, int64_t capacity)>
    counted_hard_voxelize_impl;

/// Whatever spares counted_convolution_impl work on `weight` (see convolution_impl.h), such as a
/// copy in another layout. It may keep the weight's values of now, and hold working memory, so
/// two calls with the same one must not run at once. The default is no plan.
VOXOPS_API extern DeviceTable<std::vector<at::Tensor>(const at::Tensor& weight, int64_t usual_rows)>
    packed_weight_impl;

/// What a kernel may assume in order to be faster.
struct ConvolutionHints {
  /// About how many rows are live. The last bits of the result may depend on it.
  int64_t usual_rows;
  /// Whether an earlier convolution on this stream has read the table, its plan and the count.
  /// They are then complete while the kernel before this one still runs.
  bool reuses_table;
};

/// Writes the live rows of `output`: convolution_forward_impl's sums times `scale`, plus `shift`,
/// plus `residual`, and with `relu` clamped at 0. It leaves the padding alone, and `neighbors` has
/// gaps there unless it has no plan.
///
/// `scale` and `shift` are both absent or both [G * O], in float32, or in float64 for such
/// features. `features` and `output` may be a range of the columns of a wider matrix.
VOXOPS_API extern DeviceTable<void(
    const at::Tensor& features, const at::Tensor& weight, at::TensorList packed,
    const at::Tensor& neighbors, at::TensorList plan, const at::Tensor& count,
    const std::optional<at::Tensor>& scale, const std::optional<at::Tensor>& shift,
    const std::optional<at::Tensor>& residual, bool relu, ConvolutionHints hints,
    const at::Tensor& output)>
    counted_convolution_impl;

}  // namespace voxops
