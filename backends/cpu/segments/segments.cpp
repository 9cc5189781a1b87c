// A minimum shares the kernels of a maximum, and is registered with those.

#include <algorithm>

#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/threaded.h"
#include "voxops/ops/segments/segment_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

template <class Body>
void for_each_table_entry(int entries, const Body& body) {
  Chunks(entries).for_each([=](Chunk chunk) {
    for (int entry = chunk.begin; entry < chunk.end; ++entry) {
      body(entry);
    }
  });
}

Tensor number_grid_cells(const Tensor& cells, at::IntArrayRef shape) {
  const CellsView view = view_cells(cells, shape);
  Tensor numbers = allocate({view.rows()}, at::kInt);
  for_each_table_entry(view.rows(), [=, to = numbers.mutable_data_ptr<int32_t>()](int row) {
    to[row] = view.number_of(row);
  });
  return numbers;
}

void fill_run_tables(const Tensor& bounds, const Tensor& index, const Tensor& order,
                     const Tensor& offsets) {
  const RunTables tables{.groups = view_bounds(bounds, index.size(0)),
                         .index = index.mutable_data_ptr<int32_t>(),
                         .order = order.mutable_data_ptr<int32_t>(),
                         .offsets = offsets.mutable_data_ptr<int32_t>()};
  Chunks(tables.entries()).for_each([=](Chunk chunk) {
    // Each row's search for its group goes on from the row before.
    const SampleRows& groups = tables.groups;
    int group = groups.first_reaching(chunk.begin);
    for (int entry = chunk.begin; entry < chunk.end; ++entry) {
      while (group < groups.samples && groups.start_of(group + 1) <= entry) {
        ++group;
      }
      tables.fill(entry, group);
    }
  });
}

std::tuple<Tensor, Tensor, Tensor> group_runs(const Tensor& bounds, int64_t rows) {
  const Tensor index = allocate({rows}, at::kInt);
  const Tensor order = allocate({rows}, at::kInt);
  const Tensor offsets = allocate(bounds.sizes(), at::kInt);
  Threaded<fill_run_tables>::run(bounds, index, order, offsets);
  return {index, order, offsets};
}

/// Copies `sums` [samples * plane, C] to `canvas` [samples, C, plane], a tile of cells at a time.
void turn_into_planes(const Tensor& sums, const Tensor& canvas) {
  constexpr int64_t kTile = 64;
  const int64_t channels = canvas.size(1);
  const int64_t plane = canvas.size(2);
  const int64_t tiles = (plane + kTile - 1) / kTile;
  with_element_size(sums.element_size(), [&]<class Element>(Element) {
    const auto* from = static_cast<const Element*>(sums.const_data_ptr());
    auto* to = static_cast<Element*>(canvas.mutable_data_ptr());
    Chunks(canvas.size(0) * tiles, /*cost=*/1 + kTile * channels).for_each([=](Chunk chunk) {
      for (int64_t tile = chunk.begin; tile < chunk.end; ++tile) {
        const int64_t sample = tile / tiles;
        const int64_t first = tile % tiles * kTile;
        const int64_t count = std::min(kTile, plane - first);
        for (int64_t channel = 0; channel < channels; ++channel) {
          const Element* in_rows = from + (sample * plane + first) * channels + channel;
          Element* in_plane = to + (sample * channels + channel) * plane + first;
          for (int64_t cell = 0; cell < count; ++cell) {
            in_plane[cell] = in_rows[cell * channels];
          }
        }
      }
    });
  });
}

Tensor sum_onto_canvas(const Tensor& features, const Tensor& index, const Tensor& order,
                       const Tensor& offsets, int64_t samples, int64_t plane) {
  const auto [sums, no_winners] = reduce_groups_impl(features, index, order, offsets,
                                                     /*crowded=*/true, SUM, /*with_winners=*/false);
  Tensor canvas = allocate({samples, features.size(1), plane}, features.scalar_type());
  Threaded<turn_into_planes>::run(sums, canvas);
  return canvas;
}

Tensor rank_rows_in_groups(const Tensor& index, const Tensor& order, const Tensor& offsets) {
  const GroupingView groups = view_grouping(index, order, offsets);
  Tensor ranks = allocate(index.sizes(), at::kInt);
  for_each_table_entry(groups.points, [=, to = ranks.mutable_data_ptr<int32_t>()](int position) {
    write_rank(groups, position, to);
  });
  return ranks;
}

}  // namespace

REGISTER_DEVICE_IMPL(number_cells_impl, CPU, Threaded<number_grid_cells>::run);
REGISTER_DEVICE_IMPL(group_by_offsets_impl, CPU, group_runs);
REGISTER_DEVICE_IMPL(bev_pool_impl, CPU, sum_onto_canvas);
REGISTER_DEVICE_IMPL(rank_in_group_impl, CPU, Threaded<rank_rows_in_groups>::run);

}  // namespace voxops::cpu
