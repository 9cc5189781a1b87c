// A task takes boxes, and lists the points of each from the tiles of its sample.

#include <algorithm>
#include <memory>

#include "regions/meet_tiles.h"
#include "regions/point_tile.h"
#include "regions/scene_team.h"
#include "support/memory.h"
#include "support/simd.h"
#include "voxops/ops/regions/regions_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// A scene whose points are loaded into tiles once, for all its boxes.
template <class Real>
class TiledScene {
 public:
  using Tile = PointTile<Real>;
  using Frame = regions::BoxFrame<Real>;

  explicit TiledScene(const regions::SceneView<Real>& scene)
      : scene_(scene),
        tiles_(std::make_unique_for_overwrite<Tile[]>(Tile::count_for(scene.point_rows.rows))) {
    Chunks(Tile::count_for(scene.point_rows.rows), /*cost=*/500).for_each([&](Chunk chunk) {
      for (int number = chunk.begin; number < chunk.end; ++number) {
        tiles_[number].load(scene, number);
      }
    });
  }

  /// Calls body(box, its frame) for all boxes in parallel.
  template <class Body>
  void for_each_box(const Body& body) const {
    const int64_t cost = 100 + rows_per_sample(scene_.point_rows) / 4;
    Chunks(scene_.box_rows.rows, cost).for_each([&](Chunk chunk) {
      vectorized([&] {
        for (int box = chunk.begin; box < chunk.end; ++box) {
          body(box, Frame::of(scene_.box(box)));
        }
      });
    });
  }

  /// Calls visit(row) for the box's points, in order.
  template <class Visit>
  void for_each_point(int box, const Frame& frame, const Visit& visit) const {
    const RowSpan candidates = scene_.points_beside(box);
    for (int tile = candidates.begin / Tile::kRows; tile < Tile::count_for(candidates.end);
         ++tile) {
      tiles_[tile].for_each_inside(frame, candidates, visit);
    }
  }

  /// Writes the rows of the box's first points, `most` at most. Returns how many it wrote.
  int list_points(int box, const Frame& frame, int most, int32_t* rows) const {
    const RowSpan candidates = scene_.points_beside(box);
    const int end = Tile::count_for(candidates.end);
    int count = 0;
    for (int tile = candidates.begin / Tile::kRows; tile < end && count < most; ++tile) {
      tiles_[tile].for_each_inside(frame, candidates, [&](int row) {
        if (count < most) {
          rows[count++] = row;
        }
      });
    }
    return count;
  }

 private:
  regions::SceneView<Real> scene_;
  std::unique_ptr<Tile[]> tiles_;
};

std::tuple<Tensor, Tensor> box_slots(const Tensor& points, const Tensor& boxes,
                                     const std::optional<Tensor>& point_offsets,
                                     const std::optional<Tensor>& box_offsets, int64_t slots) {
  const Tensor rows = allocate(shape_per_row(boxes, slots), at::kInt);
  const Tensor counts = allocate(shape_per_row(boxes), at::kInt);
  int32_t* all_rows = rows.mutable_data_ptr<int32_t>();
  int32_t* count_of = counts.mutable_data_ptr<int32_t>();
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    with_scene_team(scene, [&] {
      const TiledScene tiled(scene);
      tiled.for_each_box([&](int box, const auto& frame) {
        int32_t* row_at = all_rows + box * slots;
        const int count = tiled.list_points(box, frame, static_cast<int>(slots), row_at);
        for (int slot = count; slot < slots; ++slot) {
          row_at[slot] = count == 0 ? -1 : row_at[slot - count];
        }
        count_of[box] = count;
      });
    });
  });
  return {rows, counts};
}

template <class Real, class Value>
void pool_each_box(const regions::SceneView<Real>& scene,
                   const regions::CellPoolForward<Value>& pool) {
  const TiledScene tiled(scene);
  const int64_t cells = pool.cells_per_box();
  tiled.for_each_box([&](int box, const regions::BoxFrame<Real>& frame) {
    const int64_t first_cell = box * cells;
    std::fill_n(pool.pooled + first_cell * pool.channels, cells * pool.channels, Value{0});
    std::fill_n(pool.counts + first_cell, cells, 0);
    std::fill_n(pool.decisive_rows + first_cell * pool.rows_per_cell(),
                cells * pool.rows_per_cell(), -1);
    tiled.for_each_point(box, frame, [&](int row) {
      const int64_t cell = first_cell + frame.cell_of(scene.point(row), pool.grid);
      if (const int earlier = pool.counts[cell]; earlier < pool.capacity) {
        for (int64_t channel = 0; channel < pool.channels; ++channel) {
          pool.add(cell, channel, earlier, &row, 1);
        }
        pool.count(cell, earlier, &row, 1);
      }
    });
    for (int64_t cell = 0; pool.reduce == MEAN && cell < cells; ++cell) {
      pool.divide_by_count(first_cell + cell);
    }
  });
}

std::tuple<Tensor, Tensor, Tensor> pool_cells(const Tensor& points, const Tensor& boxes,
                                              const std::optional<Tensor>& point_offsets,
                                              const std::optional<Tensor>& box_offsets,
                                              const Tensor& features, at::IntArrayRef grid,
                                              int64_t capacity, reduce_t reduce) {
  const regions::CellPooling pooling = regions::pooling_of(grid, features.size(1), reduce);
  const regions::PooledCells result(
      boxes, features.scalar_type(), pooling,
      [](at::IntArrayRef shape, at::ScalarType dtype) { return allocate(shape, dtype); });
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    with_real_of(features, [&]<class Value>(Value) {
      const auto pool = result.view<Value>(pooling, features, capacity);
      with_scene_team(scene, [&] { pool_each_box(scene, pool); });
    });
  });
  return {result.pooled, result.counts, result.decisive_rows};
}

/// A task owns the points of its tiles, and adds to each in the order of the boxes.
template <class Real, class Value>
void share_out_cells(const regions::SceneView<Real>& scene,
                     const regions::CellPoolBackward<Value>& pool) {
  const int64_t channels = pool.channels;
  meet_tiles_with_boxes(
      scene,
      [&](const PointTile<Real>& tile) {
        std::fill_n(pool.features_grad + tile.rows().begin * channels,
                    tile.rows().size() * channels, Value{0});
      },
      [&](const PointTile<Real>& tile, const regions::BoxFrame<Real>& frame, RowSpan candidates,
          int box, int /*number*/) {
        tile.for_each_inside(frame, candidates, [&](int row) {
          const int cell = box * pool.cells_per_box() + frame.cell_of(scene.point(row), pool.grid);
          for (int64_t channel = 0; channel < channels; ++channel) {
            pool.features_grad[row * channels + channel] += pool.share(cell, channel, row);
          }
        });
      });
}

Tensor pool_cells_backward(const Tensor& points, const Tensor& boxes,
                           const std::optional<Tensor>& point_offsets,
                           const std::optional<Tensor>& box_offsets, const Tensor& grad,
                           const Tensor& counts, const Tensor& decisive_rows, at::IntArrayRef grid,
                           reduce_t reduce) {
  const regions::CellPooling pooling = regions::pooling_of(grid, grad.size(1), reduce);
  Tensor result = allocate({points.numel() / 3, pooling.channels}, grad.scalar_type());
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    with_real_of(grad, [&]<class Value>(Value) {
      share_out_cells(scene,
                      regions::view_backward<Value>(pooling, grad, counts, decisive_rows, result));
    });
  });
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(box_slots_impl, CPU, box_slots);
REGISTER_DEVICE_IMPL(pool_cells_impl, CPU, pool_cells);
REGISTER_DEVICE_IMPL(pool_cells_backward_impl, CPU, pool_cells_backward);

}  // namespace voxops::cpu
