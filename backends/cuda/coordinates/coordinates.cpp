#include "coordinates/coordinates.h"

#include "coordinates/expand.h"
#include "support/counted.h"
#include "support/distinct_tensors.h"
#include "voxops/ops/coordinates/coordinate_table.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/counted/counted_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor> distinct_coordinates(const Tensor& coords) {
  Context context;
  DistinctTensors found(coords);
  launch_distinct_rows(context, words_of(coords),
                       found.allocator_with_rows(coords.size(1), at::kInt));
  return {found.rows, found.index, found.inverse};
}

std::tuple<Tensor, Tensor> coarsen(const Tensor& coords, at::IntArrayRef stride) {
  Context context;
  DistinctTensors found(coords);
  if (!launch_coarsen(context, coords.const_data_ptr<int32_t>(), all_rows_of(coords),
                      ColumnSteps::from(stride),
                      found.allocator_with_rows(coords.size(1), at::kInt))) {
    fail_coordinate_overflow();
  }
  return {found.rows, found.inverse};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> counted_distinct(const Tensor& rows, const Tensor& count,
                                                            at::IntArrayRef stride,
                                                            int64_t capacity) {
  Context context;
  const Tensor tally = start_tally(context, capacity);
  DistinctTensors found(rows);
  const AllocateDistinct allocate_outputs =
      found.allocator_with_rows(rows.size(1), rows.scalar_type());
  if (stride.empty()) {
    launch_distinct_rows(context, words_of(rows, count.const_data_ptr<int32_t>()),
                         allocate_outputs);
  } else {
    launch_coarsen(context, rows.const_data_ptr<int32_t>(), live_rows_of(rows, count),
                   ColumnSteps::from(stride), allocate_outputs);
  }
  return {found.rows, found.index, found.inverse, tally};
}

std::tuple<Tensor, Tensor> expand_rows(Context& context, const Tensor& coords, LiveRows seeds,
                                       at::ArrayRef<int32_t> offsets, at::IntArrayRef grid,
                                       at::IntArrayRef extent, bool with_table) {
  Tensor rows;
  Tensor table;
  const auto allocate_outputs = [&](int count) {
    if (with_table) {
      const int64_t volume = std::ssize(offsets) / std::ssize(grid);
      check_table_size(count, volume);
      table = allocate({count, volume}, at::kInt);
    }
    rows = allocate({count, coords.size(1)}, at::kInt);
    return ExpandOutputs{.rows = rows.mutable_data_ptr<int32_t>(),
                         .table = with_table ? table.mutable_data_ptr<int32_t>() : nullptr};
  };
  if (!launch_expand(context,
                     {.coords = coords.const_data_ptr<int32_t>(),
                      .rows = seeds,
                      .offsets = offsets,
                      .grid = ColumnSteps::from(grid),
                      .extent = extent},
                     allocate_outputs)) {
    fail_coordinate_overflow();
  }
  return {rows, table};
}

std::tuple<Tensor, Tensor> expand(const Tensor& coords, at::ArrayRef<int32_t> offsets,
                                  at::IntArrayRef grid, at::IntArrayRef extent, bool with_table) {
  Context context;
  return expand_rows(context, coords, all_rows_of(coords), offsets, grid, extent, with_table);
}

std::tuple<Tensor, Tensor, Tensor> counted_expand(const Tensor& coords, const Tensor& count,
                                                  at::ArrayRef<int32_t> offsets,
                                                  at::IntArrayRef grid, at::IntArrayRef extent,
                                                  bool with_table, int64_t capacity) {
  Context context;
  const Tensor tally = start_tally(context, capacity);
  const auto [rows, table] =
      expand_rows(context, coords, live_rows_of(coords, count), offsets, grid, extent, with_table);
  return {rows, table, tally};
}

HashedRows hashed(const Tensor& coords, LiveRows rows, const Tensor& slots) {
  return {.coords = coords.const_data_ptr<int32_t>(),
          .rows = rows,
          .columns = static_cast<int>(coords.size(1)),
          .slots = static_cast<uint32_t*>(slots.data_ptr()),
          .slot_count = slots.numel()};
}

std::vector<Tensor> hash_rows(const Tensor& coords, LiveRows rows) {
  Context context;
  const Tensor slots =
      allocate({int64_t{1} << CoordinateTable<int>::slot_bits_for(coords.size(0))}, at::kInt);
  launch_build_table(context, hashed(coords, rows, slots));
  return {slots};
}

std::vector<Tensor> search_plan(const Tensor& coords) {
  return hash_rows(coords, all_rows_of(coords));
}

std::vector<Tensor> counted_search_plan(const Tensor& coords, const Tensor& count) {
  return hash_rows(coords, live_rows_of(coords, count));
}

Tensor search_rows(const Tensor& coords, at::TensorList plan, const Tensor& queries,
                   LiveRows query_rows, at::ArrayRef<int32_t> offsets) {
  Context context;
  const auto volume = static_cast<int>(std::ssize(offsets) / (coords.size(1) - 1));
  Tensor neighbors = allocate({queries.size(0), volume}, at::kInt);
  launch_neighbor_search(context, hashed(coords, all_rows_of(coords), plan[0]),
                         {.queries = queries.const_data_ptr<int32_t>(),
                          .query_rows = query_rows,
                          .offsets = offsets,
                          .neighbors = neighbors.mutable_data_ptr<int32_t>()});
  return neighbors;
}

Tensor neighbor_search(const Tensor& coords, at::TensorList plan, const Tensor& queries,
                       at::ArrayRef<int32_t> offsets) {
  return search_rows(coords, plan, queries, all_rows_of(queries), offsets);
}

/// The plan holds only the live rows, so the search needs no count of them.
Tensor counted_search(const Tensor& coords, const Tensor& /*count*/, at::TensorList plan,
                      const Tensor& queries, const Tensor& query_count,
                      at::ArrayRef<int32_t> offsets) {
  return search_rows(coords, plan, queries, live_rows_of(queries, query_count), offsets);
}

Tensor reverse_neighbors(const Tensor& neighbors, int64_t rows) {
  Context context;
  Tensor reverse = allocate({rows, neighbors.size(1)}, at::kInt);
  launch_reverse_neighbors(context, {.neighbors = neighbors.const_data_ptr<int32_t>(),
                                     .entries = neighbors.numel(),
                                     .volume = neighbors.size(1),
                                     .reverse = reverse.mutable_data_ptr<int32_t>(),
                                     .reverse_rows = rows});
  return reverse;
}

}  // namespace

REGISTER_DEVICE_IMPL(distinct_coordinates_impl, CUDA, distinct_coordinates);
REGISTER_DEVICE_IMPL(coarsen_impl, CUDA, coarsen);
REGISTER_DEVICE_IMPL(expand_impl, CUDA, expand);
REGISTER_DEVICE_IMPL(search_plan_impl, CUDA, search_plan);
REGISTER_DEVICE_IMPL(neighbor_search_impl, CUDA, neighbor_search);
REGISTER_DEVICE_IMPL(reverse_neighbors_impl, CUDA, reverse_neighbors);
REGISTER_DEVICE_IMPL(counted_distinct_impl, CUDA, counted_distinct);
REGISTER_DEVICE_IMPL(counted_expand_impl, CUDA, counted_expand);
REGISTER_DEVICE_IMPL(counted_search_plan_impl, CUDA, counted_search_plan);
REGISTER_DEVICE_IMPL(counted_search_impl, CUDA, counted_search);

}  // namespace voxops::cuda
