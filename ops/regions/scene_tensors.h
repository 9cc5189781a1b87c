#pragma once

// The views of scene_view.h and cell_pool.h, made from the tensors that kernels receive.

#include "voxops/ops/regions/cell_pool.h"
#include "voxops/ops/regions/regions_impl.h"
#include "voxops/ops/regions/scene_view.h"

namespace voxops::regions {

inline CellPooling pooling_of(at::IntArrayRef grid, int64_t channels, reduce_t reduce) {
  return {.grid = {static_cast<int>(grid[0]), static_cast<int>(grid[1]), static_cast<int>(grid[2])},
          .channels = channels,
          .reduce = reduce};
}

/// The results of pool_cells_impl.
struct PooledCells {
  at::Tensor pooled;
  at::Tensor counts;
  at::Tensor decisive_rows;

  /// Uninitialised ones, from a backend's allocate(shape, dtype).
  template <class Allocate>
  PooledCells(const at::Tensor& boxes, at::ScalarType dtype, const CellPooling& pooling,
              const Allocate& allocate) {
    const int64_t cells = boxes.numel() / boxes.size(-1) * pooling.cells_per_box();
    pooled = allocate({cells, pooling.channels}, dtype);
    counts = allocate({cells}, at::kInt);
    decisive_rows = allocate({cells, pooling.rows_per_cell()}, at::kInt);
  }

  template <class Value>
  CellPoolForward<Value> view(const CellPooling& pooling, const at::Tensor& features,
                              int64_t capacity) const {
    return {pooling,
            static_cast<int>(capacity),
            features.const_data_ptr<Value>(),
            pooled.mutable_data_ptr<Value>(),
            counts.mutable_data_ptr<int32_t>(),
            decisive_rows.mutable_data_ptr<int32_t>()};
  }
};

template <class Value>
CellPoolBackward<Value> view_backward(const CellPooling& pooling, const at::Tensor& grad,
                                      const at::Tensor& counts, const at::Tensor& decisive_rows,
                                      const at::Tensor& features_grad) {
  return {pooling, grad.const_data_ptr<Value>(), counts.const_data_ptr<int32_t>(),
          decisive_rows.const_data_ptr<int32_t>(), features_grad.mutable_data_ptr<Value>()};
}

/// Calls `body` with the scene as a SceneView<float> or a SceneView<double>.
template <class Body>
void with_scene(const at::Tensor& points, const at::Tensor& boxes,
                const std::optional<at::Tensor>& point_offsets,
                const std::optional<at::Tensor>& box_offsets, const Body& body) {
  with_real_of(points, [&]<class Real>(Real) {
    body(SceneView<Real>{.points = points.const_data_ptr<Real>(),
                         .boxes = boxes.const_data_ptr<Real>(),
                         .point_rows = view_samples(points, point_offsets),
                         .box_rows = view_samples(boxes, box_offsets)});
  });
}

}  // namespace voxops::regions
