#include "voxops/ops/dense/dense_impl.h"

#include <ATen/ops/tensor.h>

namespace voxops {
namespace {

using at::Tensor;

/// The rows that lie inside the grid, and an index that picks their cells from a channels-last
/// view.
struct Placed {
  Tensor rows;
  c10::List<std::optional<Tensor>> cells;
};

Placed placed_on(const DenseGrid& grid, const Tensor& coords) {
  const auto per_column = [&](const auto* values) {
    return at::tensor(at::ArrayRef(values, grid.columns)).to(coords.device(), at::kLong);
  };
  const Tensor places = coords.sub(per_column(grid.low)).div(per_column(grid.step), "floor");
  const Tensor is_inside = places.ge(0).logical_and(places.lt(per_column(grid.size))).all(1);
  Placed placed;
  placed.rows = is_inside.nonzero().select(1, 0);
  for (const Tensor& axis : places.index_select(0, placed.rows).unbind(1)) {
    placed.cells.push_back(axis);
  }
  return placed;
}

Tensor channels_last_view(const Tensor& dense, const DenseGrid& grid) {
  return grid.channels_first ? dense.movedim(1, -1) : dense;
}

Tensor default_to_dense(const Tensor& features, const Tensor& coords, const DenseGrid& grid) {
  Tensor dense = features.new_zeros(shape_of(grid, features.size(1)));
  if (dense.numel() > 0) {
    const auto [rows, cells] = placed_on(grid, coords);
    channels_last_view(dense, grid).index_put_(cells, features.index_select(0, rows));
  }
  return dense;
}

Tensor default_from_dense(const Tensor& dense, const Tensor& coords, const DenseGrid& grid) {
  Tensor features = dense.new_zeros({coords.size(0), channels_of(grid, dense)});
  if (dense.numel() > 0) {
    const auto [rows, cells] = placed_on(grid, coords);
    features.index_copy_(0, rows, channels_last_view(dense, grid).index(cells));
  }
  return features;
}

}  // namespace

VOXOPS_DEFINE_IMPL(to_dense_impl, default_to_dense);
VOXOPS_DEFINE_IMPL(from_dense_impl, default_from_dense);

}  // namespace voxops
