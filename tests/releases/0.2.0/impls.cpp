// The installed headers, and the type of each new `_impl`.

#include <voxops/ops/boxes/box.h>
#include <voxops/ops/boxes/gradient_formula.h>
#include <voxops/ops/boxes/nms.h>
#include <voxops/ops/boxes/nms_impl.h>
#include <voxops/ops/boxes/overlap.h>
#include <voxops/ops/boxes/overlap_formula.h>
#include <voxops/ops/boxes/overlap_impl.h>
#include <voxops/ops/broadcast/broadcast.h>
#include <voxops/ops/common/argument.h>
#include <voxops/ops/common/batch.h>
#include <voxops/ops/common/capture_impl.h>
#include <voxops/ops/common/derivative.h>
#include <voxops/ops/common/gather.h>
#include <voxops/ops/common/limits.h>
#include <voxops/ops/common/output_buffer.h>
#include <voxops/ops/common/precision.h>
#include <voxops/ops/common/reduction.h>
#include <voxops/ops/common/sample_rows.h>
#include <voxops/ops/common/torch_operator.h>
#include <voxops/ops/convolution/convolution.h>
#include <voxops/ops/convolution/convolution_impl.h>
#include <voxops/ops/convolution/convolve_tables.h>
#include <voxops/ops/convolution/pair_list.h>
#include <voxops/ops/convolution/parameters.h>
#include <voxops/ops/coordinates/column_steps.h>
#include <voxops/ops/coordinates/coordinate_sets.h>
#include <voxops/ops/coordinates/coordinate_table.h>
#include <voxops/ops/coordinates/coordinates_impl.h>
#include <voxops/ops/coordinates/kernel_region.h>
#include <voxops/ops/coordinates/manager.h>
#include <voxops/ops/coordinates/map_key.h>
#include <voxops/ops/counted/counted_impl.h>
#include <voxops/ops/dense/dense_grid.h>
#include <voxops/ops/dense/dense_impl.h>
#include <voxops/ops/gather/gather.h>
#include <voxops/ops/gather/gather_impl.h>
#include <voxops/ops/impls.h>
#include <voxops/ops/interpolation/interpolation.h>
#include <voxops/ops/interpolation/interpolation_impl.h>
#include <voxops/ops/masked/masked.h>
#include <voxops/ops/masked/masked_impl.h>
#include <voxops/ops/masked/masked_mmcv.h>
#include <voxops/ops/masked/window.h>
#include <voxops/ops/normalization/batch_norm.h>
#include <voxops/ops/normalization/batch_norm_impl.h>
#include <voxops/ops/normalization/instance_norm.h>
#include <voxops/ops/normalization/instance_norm_impl.h>
#include <voxops/ops/points/distance.h>
#include <voxops/ops/points/neighbors.h>
#include <voxops/ops/points/neighbors_impl.h>
#include <voxops/ops/points/pulls_impl.h>
#include <voxops/ops/points/sampling.h>
#include <voxops/ops/points/sampling_impl.h>
#include <voxops/ops/pool/pool.h>
#include <voxops/ops/pool/pool_impl.h>
#include <voxops/ops/pool/pool_windows.h>
#include <voxops/ops/quantize/cell.h>
#include <voxops/ops/quantize/quantize.h>
#include <voxops/ops/quantize/quantize_impl.h>
#include <voxops/ops/quantize/row_hash.h>
#include <voxops/ops/regions/box_frame.h>
#include <voxops/ops/regions/regions.h>
#include <voxops/ops/regions/regions_impl.h>
#include <voxops/ops/scatter/grouping.h>
#include <voxops/ops/scatter/grouping_impl.h>
#include <voxops/ops/scatter/reduction_tree.h>
#include <voxops/ops/scatter/scatter.h>
#include <voxops/ops/scatter/scatter_impl.h>
#include <voxops/ops/scatter/scatter_mmcv.h>
#include <voxops/ops/scatter/sort_key.h>
#include <voxops/ops/segments/segments.h>
#include <voxops/ops/segments/segments_impl.h>
#include <voxops/ops/voxelize/samples.h>
#include <voxops/ops/voxelize/voxel_grid.h>
#include <voxops/ops/voxelize/voxelize.h>
#include <voxops/ops/voxelize/voxelize_impl.h>
#include <voxops/ops/voxelize/voxelize_mmcv.h>
#include <voxops/ops/voxops.h>
#include <voxops/registry/backend_entry.h>
#include <voxops/registry/backends.h>
#include <voxops/registry/device_check.h>
#include <voxops/registry/device_table.h>
#include <voxops/registry/export.h>
#include <voxops/registry/module_loader.h>
#include <voxops/registry/registration.h>

namespace voxops {

static_assert(std::is_same_v<decltype(order_by_score_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& scores, const std::optional<at::Tensor>& offsets,
                                 std::optional<double> threshold)>>);
static_assert(
    std::is_same_v<
        decltype(suppress_boxes_impl),
        DeviceTable<std::tuple<at::Tensor, at::Tensor>(
            const at::Tensor& boxes, const at::Tensor& order, const at::Tensor& eligible,
            const std::optional<at::Tensor>& classes, const std::optional<at::Tensor>& offsets,
            double iou_threshold, int64_t max_count)>>);
static_assert(std::is_same_v<decltype(pairwise_overlap_impl),
                             DeviceTable<at::Tensor(const at::Tensor& first,
                                                    const at::Tensor& second, OverlapMode mode)>>);
static_assert(std::is_same_v<decltype(aligned_overlap_impl),
                             DeviceTable<at::Tensor(const at::Tensor& first,
                                                    const at::Tensor& second, OverlapMode mode)>>);
static_assert(std::is_same_v<decltype(aligned_overlap_backward_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& grad, const at::Tensor& first,
                                 const at::Tensor& second, OverlapMode mode)>>);
static_assert(
    std::is_same_v<decltype(is_capturing_impl), DeviceTable<bool(const at::Tensor& on_device)>>);
static_assert(std::is_same_v<
              decltype(convolution_normalized_impl),
              DeviceTable<at::Tensor(
                  const at::Tensor& features, const at::Tensor& weight, const at::Tensor& neighbors,
                  at::TensorList plan, const std::optional<at::Tensor>& bias,
                  const at::Tensor& mean, const at::Tensor& variance,
                  const std::optional<at::Tensor>& scale, const std::optional<at::Tensor>& shift,
                  double eps, const std::optional<at::Tensor>& residual, bool relu)>>);
static_assert(std::is_same_v<decltype(expand_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& coords, at::ArrayRef<int32_t> offsets,
                                 at::IntArrayRef grid, at::IntArrayRef extent, bool with_table)>>);
static_assert(std::is_same_v<decltype(counted_distinct_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& rows, const at::Tensor& count,
                                 at::IntArrayRef stride, int64_t capacity)>>);
static_assert(std::is_same_v<decltype(counted_expand_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& coords, const at::Tensor& count,
                                 at::ArrayRef<int32_t> offsets, at::IntArrayRef grid,
                                 at::IntArrayRef extent, bool with_table, int64_t capacity)>>);
static_assert(
    std::is_same_v<
        decltype(counted_search_plan_impl),
        DeviceTable<std::vector<at::Tensor>(const at::Tensor& coords, const at::Tensor& count)>>);
static_assert(
    std::is_same_v<
        decltype(counted_search_impl),
        DeviceTable<at::Tensor(const at::Tensor& coords, const at::Tensor& count,
                               at::TensorList plan, const at::Tensor& queries,
                               const at::Tensor& query_count, at::ArrayRef<int32_t> offsets)>>);
static_assert(std::is_same_v<
              decltype(counted_group_points_impl),
              DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
                  const at::Tensor& coords, int64_t capacity)>>);
static_assert(std::is_same_v<
              decltype(counted_hard_voxelize_impl),
              DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
                  const at::Tensor& points, const std::optional<at::Tensor>& sample_offsets,
                  const VoxelGrid& grid, int max_points, int max_voxels, int64_t capacity)>>);
static_assert(std::is_same_v<
              decltype(packed_weight_impl),
              DeviceTable<std::vector<at::Tensor>(const at::Tensor& weight, int64_t usual_rows)>>);
static_assert(std::is_same_v<
              decltype(counted_convolution_impl),
              DeviceTable<void(
                  const at::Tensor& features, const at::Tensor& weight, at::TensorList packed,
                  const at::Tensor& neighbors, at::TensorList plan, const at::Tensor& count,
                  const std::optional<at::Tensor>& scale, const std::optional<at::Tensor>& shift,
                  const std::optional<at::Tensor>& residual, bool relu, ConvolutionHints hints,
                  const at::Tensor& output)>>);
static_assert(
    std::is_same_v<decltype(to_dense_impl),
                   DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& coords,
                                          const DenseGrid& grid)>>);
static_assert(
    std::is_same_v<decltype(from_dense_impl),
                   DeviceTable<at::Tensor(const at::Tensor& dense, const at::Tensor& coords,
                                          const DenseGrid& grid)>>);
static_assert(
    std::is_same_v<
        decltype(gather_impl),
        DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& rows,
                               const std::optional<at::Tensor>& weights, bool channels_first)>>);
static_assert(
    std::is_same_v<
        decltype(gather_backward_impl),
        DeviceTable<at::Tensor(const at::Tensor& grad, const std::optional<at::Tensor>& weights,
                               const at::Tensor& sources, const at::Tensor& order,
                               const at::Tensor& offsets, int64_t points, bool channels_first)>>);
static_assert(
    std::is_same_v<decltype(gather_weight_gradient_impl),
                   DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& features,
                                          const at::Tensor& rows, bool channels_first)>>);
static_assert(
    std::is_same_v<decltype(batch_norm_relu_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                       const at::Tensor& features, const at::Tensor& weight, const at::Tensor& bias,
                       const at::Tensor& running_mean, const at::Tensor& running_var,
                       const at::Tensor& batches, double momentum, double eps,
                       const std::optional<at::Tensor>& residual)>>);
static_assert(std::is_same_v<decltype(batch_norm_relu_backward_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& grad, const at::Tensor& features,
                                 const at::Tensor& weight, const at::Tensor& bias,
                                 const at::Tensor& mean, const at::Tensor& inverse_deviation,
                                 const at::Tensor& output, bool with_residual)>>);
static_assert(std::is_same_v<decltype(instance_norm_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& features, const at::Tensor& index,
                                 const at::Tensor& order, const at::Tensor& offsets,
                                 const at::Tensor& weight, const at::Tensor& bias, double eps)>>);
static_assert(
    std::is_same_v<decltype(instance_norm_backward_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                       const at::Tensor& grad, const at::Tensor& features, const at::Tensor& index,
                       const at::Tensor& order, const at::Tensor& offsets, const at::Tensor& weight,
                       const at::Tensor& mean, const at::Tensor& inverse_deviation)>>);
static_assert(std::is_same_v<decltype(nearest_neighbors_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& points, const at::Tensor& queries,
                                 const std::optional<at::Tensor>& point_offsets,
                                 const std::optional<at::Tensor>& query_offsets, int64_t k)>>);
static_assert(
    std::is_same_v<decltype(ball_query_impl),
                   DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& queries,
                                          const std::optional<at::Tensor>& point_offsets,
                                          const std::optional<at::Tensor>& query_offsets,
                                          double min_radius, double radius, int64_t k)>>);
static_assert(
    std::is_same_v<decltype(voxel_query_impl),
                   DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& queries,
                                          const at::Tensor& table, const at::Tensor& cells,
                                          at::IntArrayRef reach, double radius, int64_t k)>>);
static_assert(std::is_same_v<decltype(neighbor_pulls_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& grad, const at::Tensor& points,
                                 const at::Tensor& queries, const at::Tensor& rows)>>);
static_assert(
    std::is_same_v<
        decltype(farthest_points_impl),
        DeviceTable<at::Tensor(const at::Tensor& points, const std::optional<at::Tensor>& offsets,
                               const std::optional<at::Tensor>& pick_offsets, int64_t count)>>);
static_assert(std::is_same_v<decltype(farthest_by_distance_impl),
                             DeviceTable<at::Tensor(const at::Tensor& distances, int64_t count)>>);
static_assert(
    std::is_same_v<decltype(first_box_impl),
                   DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& boxes,
                                          const std::optional<at::Tensor>& point_offsets,
                                          const std::optional<at::Tensor>& box_offsets)>>);
static_assert(
    std::is_same_v<decltype(box_mask_impl),
                   DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& boxes,
                                          at::ScalarType dtype)>>);
static_assert(std::is_same_v<decltype(box_slots_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& points, const at::Tensor& boxes,
                                 const std::optional<at::Tensor>& point_offsets,
                                 const std::optional<at::Tensor>& box_offsets, int64_t slots)>>);
static_assert(
    std::is_same_v<decltype(pool_cells_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                       const at::Tensor& points, const at::Tensor& boxes,
                       const std::optional<at::Tensor>& point_offsets,
                       const std::optional<at::Tensor>& box_offsets, const at::Tensor& features,
                       at::IntArrayRef grid, int64_t capacity, reduce_t reduce)>>);
static_assert(
    std::is_same_v<
        decltype(pool_cells_backward_impl),
        DeviceTable<at::Tensor(const at::Tensor& points, const at::Tensor& boxes,
                               const std::optional<at::Tensor>& point_offsets,
                               const std::optional<at::Tensor>& box_offsets, const at::Tensor& grad,
                               const at::Tensor& counts, const at::Tensor& decisive_rows,
                               at::IntArrayRef grid, reduce_t reduce)>>);
static_assert(
    std::is_same_v<decltype(centre_boxes_impl), DeviceTable<at::Tensor(const at::Tensor& boxes)>>);
static_assert(
    std::is_same_v<decltype(number_cells_impl),
                   DeviceTable<at::Tensor(const at::Tensor& cells, at::IntArrayRef shape)>>);
static_assert(std::is_same_v<decltype(group_by_offsets_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& bounds, int64_t rows)>>);
static_assert(
    std::is_same_v<decltype(min_groups_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                       const at::Tensor& features, const at::Tensor& index, const at::Tensor& order,
                       const at::Tensor& offsets, bool with_winners)>>);
static_assert(
    std::is_same_v<decltype(bev_pool_impl),
                   DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& index,
                                          const at::Tensor& order, const at::Tensor& offsets,
                                          int64_t samples, int64_t plane)>>);
static_assert(
    std::is_same_v<decltype(rank_in_group_impl),
                   DeviceTable<at::Tensor(const at::Tensor& index, const at::Tensor& order,
                                          const at::Tensor& offsets)>>);

}  // namespace voxops
