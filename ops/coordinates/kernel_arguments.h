#pragma once

// Checks the arguments of the map operators, and puts them in the form that kernels take.

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/coordinates/kernel_region.h"

namespace voxops::detail {

/// Contiguous int32 coordinates [N, 1 + D].
inline at::Tensor int32_rows(const char* op, const char* name, const at::Tensor& coords) {
  Argument(op, name, coords).dims(2).columns(2, 1 + kMaxDimensions).dtype(at::kInt);
  return coords.contiguous();
}

/// A kernel's offsets, row after row.
inline std::vector<int32_t> int32_offsets(const char* op, at::IntArrayRef offsets,
                                          int64_t dimension) {
  const int64_t count = std::ssize(offsets);
  const auto fits = [](int64_t offset) { return offset >= -INT32_MAX && offset <= INT32_MAX; };
  TORCH_CHECK(count > 0 && count % dimension == 0 && count / dimension <= kMaxKernelVolume &&
                  std::ranges::all_of(offsets, fits),
              op, ": offsets must hold from 1 to ", kMaxKernelVolume, " rows of ", dimension,
              " int32 values");
  return {offsets.begin(), offsets.end()};
}

/// A contiguous neighbour table [M, K].
inline at::Tensor int32_table(const char* op, const char* name, const at::Tensor& table) {
  Argument(op, name, table).dims(2).columns(1, kMaxKernelVolume).dtype(at::kInt);
  return table.contiguous();
}

/// The `stride` of coarsen_impl for these coordinates.
inline void check_cell_stride(at::IntArrayRef stride, const at::Tensor& coords) {
  const auto fits = [](int64_t step) { return step >= 0 && step <= INT32_MAX; };
  TORCH_CHECK(std::ssize(stride) == coords.size(1) - 1 && std::ranges::all_of(stride, fits),
              "stride must hold ", coords.size(1) - 1, " values from 0 to 2^31 - 1, got ", stride);
}

/// The arguments of expand_impl, and the number of its offsets.
struct CheckedExpansion {
  at::Tensor coords;
  std::vector<int32_t> offsets;
  Axes grid;
  int64_t volume;
};

inline CheckedExpansion checked_expansion(const at::Tensor& coords, at::IntArrayRef offsets,
                                          at::IntArrayRef grid, at::OptionalIntArrayRef extent) {
  at::Tensor seeds = int32_rows("expand", "coords", coords);
  const int64_t dimension = seeds.size(1) - 1;
  std::vector<int32_t> moves = int32_offsets("expand", offsets, dimension);
  const int64_t volume = std::ssize(moves) / dimension;
  TORCH_CHECK(seeds.size(0) * volume <= kMaxRows, "expand: the ", seeds.size(0), " rows times the ",
              volume, " offsets of kernel_size must be at most ", kMaxRows);
  const auto fits = [](int64_t end) { return end >= 0 && end <= int64_t{INT32_MAX} + 1; };
  TORCH_CHECK(
      !extent || (std::ssize(*extent) == 1 + dimension && std::ranges::all_of(*extent, fits)),
      "expand: extent must hold ", 1 + dimension, " values from 0 to 2^31, got ", *extent);
  return {std::move(seeds), std::move(moves), per_axis("grid", grid, dimension), volume};
}

/// The arguments of neighbor_search_impl.
struct CheckedTableSearch {
  at::Tensor coords;
  at::Tensor queries;
  std::vector<int32_t> offsets;
};

inline CheckedTableSearch checked_table_search(const at::Tensor& coords, const at::Tensor& queries,
                                               at::IntArrayRef offsets) {
  constexpr const char* kOp = "neighbors";
  at::Tensor rows = int32_rows(kOp, "coords", coords);
  at::Tensor centres = int32_rows(kOp, "queries", queries);
  Argument(kOp, "queries", queries).columns(rows.size(1), rows.size(1));
  const int64_t dimension = rows.size(1) - 1;
  std::vector<int32_t> moves = int32_offsets(kOp, offsets, dimension);
  check_table_size(centres.size(0), std::ssize(moves) / dimension);
  return {std::move(rows), std::move(centres), std::move(moves)};
}

}  // namespace voxops::detail
