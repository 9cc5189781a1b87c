// In the forward pass a task owns boxes, and in the backward pass points. So neither needs atomics.

#include <algorithm>

#include "regions/meet_tiles.h"
#include "regions/point_tile.h"
#include "regions/scene_team.h"
#include "regions/tiled_scene.h"
#include "support/memory.h"
#include "voxops/ops/regions/scene_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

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

REGISTER_DEVICE_IMPL(pool_cells_impl, CPU, pool_cells);
REGISTER_DEVICE_IMPL(pool_cells_backward_impl, CPU, pool_cells_backward);

}  // namespace voxops::cpu
