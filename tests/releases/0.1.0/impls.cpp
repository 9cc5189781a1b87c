// The installed headers, and the type of each `_impl`.

#include <voxops/ops/broadcast/broadcast.h>
#include <voxops/ops/common/argument.h>
#include <voxops/ops/common/derivative.h>
#include <voxops/ops/common/gather.h>
#include <voxops/ops/common/limits.h>
#include <voxops/ops/common/output_buffer.h>
#include <voxops/ops/common/precision.h>
#include <voxops/ops/common/reduction.h>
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
#include <voxops/ops/pool/pool.h>
#include <voxops/ops/pool/pool_impl.h>
#include <voxops/ops/pool/pool_windows.h>
#include <voxops/ops/quantize/cell.h>
#include <voxops/ops/quantize/quantize.h>
#include <voxops/ops/quantize/quantize_impl.h>
#include <voxops/ops/quantize/row_hash.h>
#include <voxops/ops/scatter/grouping.h>
#include <voxops/ops/scatter/grouping_impl.h>
#include <voxops/ops/scatter/reduction_tree.h>
#include <voxops/ops/scatter/scatter.h>
#include <voxops/ops/scatter/scatter_impl.h>
#include <voxops/ops/scatter/scatter_mmcv.h>
#include <voxops/ops/scatter/sort_key.h>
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

static_assert(
    std::is_same_v<decltype(convolution_plan_impl),
                   DeviceTable<std::vector<at::Tensor>(const at::Tensor& table, int64_t sources)>>);
static_assert(
    std::is_same_v<decltype(convolution_pairs_impl),
                   DeviceTable<std::vector<at::Tensor>(const at::Tensor& table, int64_t sources)>>);
static_assert(
    std::is_same_v<decltype(convolution_forward_impl),
                   DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& weight,
                                          const at::Tensor& neighbors, at::TensorList plan,
                                          const std::optional<at::Tensor>& bias,
                                          const std::optional<at::Tensor>& residual, bool relu)>>);
static_assert(
    std::is_same_v<
        decltype(convolution_backward_input_impl),
        DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& weight,
                               const at::Tensor& reverse, at::TensorList plan, bool mirrored)>>);
static_assert(
    std::is_same_v<decltype(convolution_backward_weight_impl),
                   DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& grad,
                                          const at::Tensor& neighbors, at::TensorList pairs,
                                          int64_t groups)>>);
static_assert(std::is_same_v<decltype(convolution_path_impl),
                             DeviceTable<std::string(const at::Tensor& weight)>>);
static_assert(
    std::is_same_v<
        decltype(distinct_coordinates_impl),
        DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(const at::Tensor& coords)>>);
static_assert(std::is_same_v<decltype(search_plan_impl),
                             DeviceTable<std::vector<at::Tensor>(const at::Tensor& coords)>>);
static_assert(std::is_same_v<
              decltype(neighbor_search_impl),
              DeviceTable<at::Tensor(const at::Tensor& coords, at::TensorList plan,
                                     const at::Tensor& queries, at::ArrayRef<int32_t> offsets)>>);
static_assert(std::is_same_v<decltype(reverse_neighbors_impl),
                             DeviceTable<at::Tensor(const at::Tensor& neighbors, int64_t rows)>>);
static_assert(
    std::is_same_v<decltype(coarsen_impl), DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                               const at::Tensor& coords, at::IntArrayRef stride)>>);
static_assert(
    std::is_same_v<decltype(weighted_sum_impl),
                   DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& sources,
                                          const at::Tensor& weights, const at::Tensor& offsets)>>);
static_assert(std::is_same_v<
              decltype(masked_im2col_forward_impl),
              DeviceTable<void(at::Tensor im, at::Tensor mask_h_idx, at::Tensor mask_w_idx,
                               at::Tensor col, int kernel_h, int kernel_w, int pad_h, int pad_w)>>);
static_assert(
    std::is_same_v<decltype(masked_col2im_forward_impl),
                   DeviceTable<void(at::Tensor col, at::Tensor mask_h_idx, at::Tensor mask_w_idx,
                                    at::Tensor im, int height, int width, int channels)>>);
static_assert(
    std::is_same_v<decltype(masked_conv2d_forward_impl),
                   DeviceTable<at::Tensor(const at::Tensor& input, const at::Tensor& mask,
                                          const at::Tensor& weight,
                                          const std::optional<at::Tensor>& bias, Window window)>>);
static_assert(
    std::is_same_v<decltype(masked_conv2d_backward_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                       const at::Tensor& grad, const at::Tensor& input, const at::Tensor& mask,
                       const at::Tensor& weight, Window window, bool for_input, bool for_weight)>>);
static_assert(
    std::is_same_v<decltype(batch_norm_forward_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                       const at::Tensor& features, const at::Tensor& weight, const at::Tensor& bias,
                       const at::Tensor& running_mean, const at::Tensor& running_var,
                       const at::Tensor& batches, double momentum, double eps)>>);
static_assert(
    std::is_same_v<decltype(batch_norm_backward_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                       const at::Tensor& grad, const at::Tensor& features, const at::Tensor& weight,
                       const at::Tensor& mean, const at::Tensor& inverse_deviation)>>);
static_assert(
    std::is_same_v<decltype(batch_norm_inference_impl),
                   DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& weight,
                                          const at::Tensor& bias, const at::Tensor& running_mean,
                                          const at::Tensor& running_var, double eps)>>);
static_assert(std::is_same_v<decltype(pool_forward_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& features, const at::Tensor& neighbors,
                                 reduce_t reduce, bool with_winners)>>);
static_assert(
    std::is_same_v<decltype(pool_backward_impl),
                   DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& reverse,
                                          const std::optional<at::Tensor>& counts,
                                          const std::optional<at::Tensor>& winners)>>);
static_assert(
    std::is_same_v<decltype(unique_rows_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor>(const at::Tensor& rows)>>);
static_assert(std::is_same_v<decltype(quantize_points_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& points, at::ArrayRef<double> voxel_size,
                                 at::ScalarType coord_dtype)>>);
static_assert(
    std::is_same_v<decltype(voxel_labels_impl),
                   DeviceTable<at::Tensor(const at::Tensor& labels, const at::Tensor& index,
                                          const at::Tensor& inverse, int64_t ignore_label)>>);
static_assert(std::is_same_v<decltype(group_points_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
                                 const at::Tensor& coords)>>);
static_assert(std::is_same_v<decltype(group_by_index_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& point_to_voxel, int64_t voxels)>>);
static_assert(
    std::is_same_v<decltype(dynamic_point_to_voxel_forward_impl),
                   DeviceTable<std::vector<at::Tensor>(
                       const at::Tensor& feats, const at::Tensor& coors, reduce_t reduce_type)>>);
static_assert(
    std::is_same_v<decltype(dynamic_point_to_voxel_backward_impl),
                   DeviceTable<void(at::Tensor& grad_feats, const at::Tensor& grad_reduced_feats,
                                    const at::Tensor& feats, const at::Tensor& reduced_feats,
                                    const at::Tensor& coors_idx, const at::Tensor& reduce_count,
                                    reduce_t reduce_type)>>);
static_assert(std::is_same_v<decltype(reduce_groups_impl),
                             DeviceTable<std::tuple<at::Tensor, at::Tensor>(
                                 const at::Tensor& features, const at::Tensor& point_to_voxel,
                                 const at::Tensor& order, const at::Tensor& offsets, bool crowded,
                                 reduce_t reduce, bool with_winners)>>);
static_assert(std::is_same_v<
              decltype(reduce_groups_backward_impl),
              DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& point_to_voxel,
                                     const std::optional<at::Tensor>& offsets,
                                     const std::optional<at::Tensor>& winners, reduce_t reduce)>>);
static_assert(std::is_same_v<decltype(dynamic_voxelize_forward_impl),
                             DeviceTable<void(const at::Tensor& points, at::Tensor& coors,
                                              std::vector<float> voxel_size,
                                              std::vector<float> coors_range, int NDim)>>);
static_assert(
    std::is_same_v<decltype(hard_voxelize_forward_impl),
                   DeviceTable<int(const at::Tensor& points, at::Tensor& voxels, at::Tensor& coors,
                                   at::Tensor& num_points_per_voxel, std::vector<float> voxel_size,
                                   std::vector<float> coors_range, int max_points, int max_voxels,
                                   int NDim)>>);
static_assert(
    std::is_same_v<decltype(nondeterministic_hard_voxelize_forward_impl),
                   DeviceTable<int(const at::Tensor& points, at::Tensor& voxels, at::Tensor& coors,
                                   at::Tensor& num_points_per_voxel, std::vector<float> voxel_size,
                                   std::vector<float> coors_range, int max_points, int max_voxels,
                                   int NDim)>>);
static_assert(
    std::is_same_v<decltype(hard_voxelize_batch_impl),
                   DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
                       const at::Tensor& points, const std::optional<at::Tensor>& sample_offsets,
                       const VoxelGrid& grid, int max_points, int max_voxels)>>);
static_assert(std::is_same_v<
              decltype(hard_voxelize_backward_impl),
              DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& point_to_slot)>>);

}  // namespace voxops
