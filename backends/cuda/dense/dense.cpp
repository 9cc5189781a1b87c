#include "dense/dense.h"

#include "support/tensors.h"
#include "voxops/ops/dense/dense_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

/// With channels first, a grid that has more cells than this for each row is moved by rows. That
/// reads and writes a sector of 32 bytes for each value, which is then less than the whole dense
/// tensor, even in half precision. The limit also keeps the index from cells to rows in proportion
/// to the rows.
constexpr int64_t kMostCellsPerRow = 32;

void move_values(const Tensor& features, const Tensor& dense, const Tensor& coords,
                 const DenseGrid& grid, Towards towards) {
  Context context;
  const DenseRows arguments{.grid = grid,
                            .coords = coords.const_data_ptr<int32_t>(),
                            .rows = rows_of(coords),
                            .channels = features.size(1),
                            .value_bytes = static_cast<int>(features.element_size()),
                            .features = features.data_ptr(),
                            .dense = dense.data_ptr()};
  if (grid.channels_first && arguments.cells() <= kMostCellsPerRow * arguments.rows) {
    launch_by_cells(context, arguments, towards);
  } else {
    launch_by_rows(context, arguments, towards);
  }
}

Tensor to_dense(const Tensor& features, const Tensor& coords, const DenseGrid& grid) {
  Tensor dense = allocate(shape_of(grid, features.size(1)), features.scalar_type());
  if (dense.numel() > 0) {
    move_values(features, dense, coords, grid, Towards::dense);
  }
  return dense;
}

Tensor from_dense(const Tensor& dense, const Tensor& coords, const DenseGrid& grid) {
  Tensor features = allocate({coords.size(0), channels_of(grid, dense)}, dense.scalar_type());
  if (features.numel() > 0) {
    move_values(features, dense, coords, grid, Towards::rows);
  }
  return features;
}

}  // namespace

REGISTER_DEVICE_IMPL(to_dense_impl, CUDA, to_dense);
REGISTER_DEVICE_IMPL(from_dense_impl, CUDA, from_dense);

}  // namespace voxops::cuda
