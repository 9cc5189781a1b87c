// min_groups_impl is registered in scatter/scatter.cpp, since it shares the kernels of a maximum.

#include "segments/segments.h"

#include "support/tensors.h"
#include "voxops/ops/segments/segment_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Tensor number_grid_cells(const Tensor& cells, at::IntArrayRef shape) {
  const CellsView view = view_cells(cells, shape);
  Tensor numbers = allocate({view.rows()}, at::kInt);
  launch_number_cells(Context(), view, numbers.mutable_data_ptr<int32_t>());
  return numbers;
}

std::tuple<Tensor, Tensor, Tensor> group_runs(const Tensor& bounds, int64_t rows) {
  const Tensor index = allocate({rows}, at::kInt);
  const Tensor order = allocate({rows}, at::kInt);
  const Tensor offsets = allocate(bounds.sizes(), at::kInt);
  launch_fill_run_tables(Context(), {.groups = view_bounds(bounds, rows),
                                     .index = index.mutable_data_ptr<int32_t>(),
                                     .order = order.mutable_data_ptr<int32_t>(),
                                     .offsets = offsets.mutable_data_ptr<int32_t>()});
  return {index, order, offsets};
}

Tensor sum_onto_canvas(const Tensor& features, const Tensor& index, const Tensor& order,
                       const Tensor& offsets, int64_t samples, int64_t plane) {
  Context context;
  Tensor canvas = allocate({samples, features.size(1), plane}, features.scalar_type());
  launch_sum_uses(context, {.rows = features.const_data_ptr(),
                            .type = float_type_of(features),
                            .channels = features.size(1),
                            .weights = nullptr,
                            .uses_per_row = 1,
                            .groups = view_grouping(index, order, offsets),
                            .plane = static_cast<int>(plane),
                            .output = canvas.mutable_data_ptr()});
  return canvas;
}

Tensor rank_rows_in_groups(const Tensor& index, const Tensor& order, const Tensor& offsets) {
  Tensor ranks = allocate(index.sizes(), at::kInt);
  launch_rank_in_group(Context(), view_grouping(index, order, offsets),
                       ranks.mutable_data_ptr<int32_t>());
  return ranks;
}

}  // namespace

REGISTER_DEVICE_IMPL(number_cells_impl, CUDA, number_grid_cells);
REGISTER_DEVICE_IMPL(group_by_offsets_impl, CUDA, group_runs);
REGISTER_DEVICE_IMPL(bev_pool_impl, CUDA, sum_onto_canvas);
REGISTER_DEVICE_IMPL(rank_in_group_impl, CUDA, rank_rows_in_groups);

}  // namespace voxops::cuda
