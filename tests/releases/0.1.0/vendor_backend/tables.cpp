// Neighbour search through a plan of the vendor's own, and pooling.

#include <algorithm>
#include <numeric>

#include "host.h"

namespace vendor {
namespace {

/// The rows in ascending order (int64 [N, 1 + D]), and where each came from (int32 [N]).
std::vector<Tensor> search_plan(const Tensor& coords) {
  const Ints cells(coords);
  std::vector<int32_t> order(cells.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t row) { return cells.row(row); });
  const Tensor rows = at::tensor(order).to(coords.device());
  return {coords.index_select(0, rows).to(at::kLong), rows};
}

Tensor neighbor_search(const Tensor& coords, at::TensorList plan, const Tensor& queries,
                       at::ArrayRef<int32_t> offsets) {
  check_plan(plan, {{at::kLong, 2}, {at::kInt, 1}});
  const Ints sorted(plan[0]);
  const Ints order(plan[1]);
  std::vector<Row> cells(sorted.rows());
  for (int64_t place = 0; place < sorted.rows(); ++place) {
    cells[place] = sorted.row(place);
  }
  const Ints centres(queries);
  const int64_t dimension = coords.size(1) - 1;
  const Ints table(centres.rows(), std::ssize(offsets) / dimension);
  for (int64_t row = 0; row < table.rows(); ++row) {
    for (int64_t offset = 0; offset < table.columns(); ++offset) {
      Row wanted = centres.row(row);
      for (int64_t axis = 0; axis < dimension; ++axis) {
        wanted[1 + axis] += offsets[offset * dimension + axis];
      }
      const auto found = std::ranges::equal_range(cells, wanted);
      table[row][offset] = found.empty() ? -1 : *order[found.begin() - cells.begin()];
    }
  }
  return table.as(coords.options());
}

std::tuple<Tensor, Tensor, Tensor> pool(const Tensor& features, const Tensor& neighbors,
                                        voxops::reduce_t reduce, bool with_winners) {
  const Reals values(features);
  const Ints table(neighbors);
  const Reals pooled(table.rows(), values.columns());
  const Ints winners(table.rows(), values.columns());
  const Ints counts(table.rows(), 1);
  for (int64_t row = 0; row < table.rows(); ++row) {
    std::fill(winners[row], winners[row + 1], -1);
    for (int64_t offset = 0; offset < table.columns(); ++offset) {
      const int64_t source = table[row][offset];
      if (source < 0 || source >= values.rows()) {
        continue;
      }
      ++*counts[row];
      for (int64_t channel = 0; channel < values.columns(); ++channel) {
        const double value = values[source][channel];
        if (reduce != voxops::MAX) {
          pooled[row][channel] += value;
        } else if (*counts[row] == 1 || voxops::beats(value, pooled[row][channel])) {
          pooled[row][channel] = value;
          winners[row][channel] = offset;
        }
      }
    }
    for (int64_t channel = 0; reduce == voxops::MEAN && channel < values.columns(); ++channel) {
      pooled[row][channel] /= std::max<int64_t>(*counts[row], 1);
    }
  }
  return {pooled.as(features.options()), counts.as(neighbors.options()).flatten(),
          with_winners ? winners.as(neighbors.options()) : Tensor()};
}

Tensor pool_backward(const Tensor& grad, const Tensor& reverse, const OptionalTensor& counts,
                     const OptionalTensor& winners) {
  const Reals upstream(grad);
  const Ints table(reverse);
  const Ints divisors(counts ? *counts : reverse.new_ones({grad.size(0)}));
  const Ints won(winners ? *winners : reverse);
  const Reals result(table.rows(), upstream.columns());
  for (int64_t row = 0; row < table.rows(); ++row) {
    for (int64_t offset = 0; offset < table.columns(); ++offset) {
      const int64_t source = table[row][offset];
      if (source < 0 || source >= upstream.rows()) {
        continue;
      }
      for (int64_t channel = 0; channel < upstream.columns(); ++channel) {
        if (!winners || won[source][channel] == offset) {
          result[row][channel] += upstream[source][channel] / *divisors[source];
        }
      }
    }
  }
  return result.as(grad.options());
}

}  // namespace

REGISTER_DEVICE_IMPL(search_plan_impl, PrivateUse1, search_plan);
REGISTER_DEVICE_IMPL(neighbor_search_impl, PrivateUse1, neighbor_search);
REGISTER_DEVICE_IMPL(pool_forward_impl, PrivateUse1, pool);
REGISTER_DEVICE_IMPL(pool_backward_impl, PrivateUse1, pool_backward);

}  // namespace vendor
