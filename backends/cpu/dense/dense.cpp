#include <algorithm>
#include <cstddef>
#include <cstring>

#include "dense/channel_planes.h"
#include "support/fill.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/threaded.h"
#include "voxops/ops/dense/dense_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Whether the channels of a cell lie side by side, as those of a row do.
bool has_whole_cells(const DenseGrid& grid, int64_t channels) {
  return !grid.channels_first || channels == 1 || grid.plane() == 1;
}

/// Threads call body(row, cell) with the first byte of each row's cell, or null outside the grid. A
/// batch of cells is found before it is used, so that its cache misses overlap.
template <class Byte, class Body>
void for_each_row_and_cell(const Tensor& coords, const DenseGrid& grid, Byte* dense,
                           int64_t cell_bytes, const Body& body) {
  Chunks(coords.size(0), /*cost=*/10 + cell_bytes / 8)
      .for_each([=, rows = coords.const_data_ptr<int32_t>()](Chunk chunk) {
        constexpr int64_t kBatchRows = 32;
        Byte* cells[kBatchRows];
        for (int64_t first = chunk.begin; first < chunk.end; first += kBatchRows) {
          const int64_t count = std::min(kBatchRows, chunk.end - first);
          for (int64_t i = 0; i < count; ++i) {
            const int64_t cell = grid.cell_of(rows + (first + i) * grid.columns);
            cells[i] = cell < 0 ? nullptr : dense + cell * cell_bytes;
            prefetch(cells[i]);
          }
          for (int64_t i = 0; i < count; ++i) {
            body(first + i, cells[i]);
          }
        }
      });
}

void rows_to_cells(const Tensor& features, const Tensor& coords, const DenseGrid& grid,
                   const Tensor& dense) {
  const int64_t bytes = features.size(1) * features.element_size();
  const auto* from = static_cast<const std::byte*>(features.const_data_ptr());
  auto* to = static_cast<std::byte*>(dense.mutable_data_ptr());
  fill_with_zeros(dense);
  for_each_row_and_cell(coords, grid, to, bytes, [=](int64_t row, std::byte* cell) {
    if (cell != nullptr) {
      std::memcpy(cell, from + row * bytes, bytes);
    }
  });
}

void cells_to_rows(const Tensor& dense, const Tensor& coords, const DenseGrid& grid,
                   const Tensor& features) {
  const int64_t bytes = features.size(1) * features.element_size();
  const auto* from = static_cast<const std::byte*>(dense.const_data_ptr());
  auto* to = static_cast<std::byte*>(features.mutable_data_ptr());
  for_each_row_and_cell(coords, grid, from, bytes, [=](int64_t row, const std::byte* cell) {
    if (cell != nullptr) {
      std::memcpy(to + row * bytes, cell, bytes);
    } else {
      std::memset(to + row * bytes, 0, bytes);
    }
  });
}

/// The threads gather only once the result is allocated, so that its size counts: a few rows may
/// have a large grid to clear.
Tensor to_dense(const Tensor& features, const Tensor& coords, const DenseGrid& grid) {
  const int64_t channels = features.size(1);
  Tensor dense = allocate(shape_of(grid, channels), features.scalar_type());
  if (dense.numel() == 0) {
    return dense;
  }
  if (has_whole_cells(grid, channels)) {
    Threaded<rows_to_cells>::run(features, coords, grid, dense);
  } else {
    Threaded<rows_to_planes>::run(features, coords, grid, dense);
  }
  return dense;
}

Tensor from_dense(const Tensor& dense, const Tensor& coords, const DenseGrid& grid) {
  const int64_t channels = channels_of(grid, dense);
  Tensor features = allocate({coords.size(0), channels}, dense.scalar_type());
  if (dense.numel() == 0) {
    Threaded<fill_with_zeros>::run(features);
  } else if (has_whole_cells(grid, channels)) {
    Threaded<cells_to_rows>::run(dense, coords, grid, features);
  } else {
    Threaded<planes_to_rows>::run(dense, coords, grid, features);
  }
  return features;
}

}  // namespace

REGISTER_DEVICE_IMPL(to_dense_impl, CPU, to_dense);
REGISTER_DEVICE_IMPL(from_dense_impl, CPU, from_dense);

}  // namespace voxops::cpu
