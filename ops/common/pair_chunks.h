#pragma once

// What the default kernels share that compare every row of one batch with every row of another.

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include <algorithm>

namespace voxops::detail {

/// int32 [rows]: the sample of each row of a stacked batch, or `gap` for a row in no sample.
inline at::Tensor samples_of_rows(int64_t rows, const at::Tensor& offsets, int gap) {
  const at::Tensor numbers = at::arange(rows, offsets.options());
  const at::Tensor samples =
      at::searchsorted(offsets, numbers, /*out_int32=*/true, /*right=*/true).sub(1);
  return samples.masked_fill(samples.lt(0).logical_or(samples.ge(offsets.size(0) - 1)), gap);
}

/// Calls body(first row, number of rows) for chunks of `rows` that bound the memory of their pairs
/// with `partners` rows each.
template <class Body>
void for_each_pair_chunk(int64_t rows, int64_t partners, const Body& body) {
  constexpr int64_t kPairsPerChunk = int64_t{1} << 20;
  const int64_t step = std::max<int64_t>(kPairsPerChunk / std::max<int64_t>(partners, 1), 1);
  for (int64_t first = 0; first < rows; first += step) {
    body(first, std::min(step, rows - first));
  }
}

}  // namespace voxops::detail
