#include "support/sorted_rows.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

namespace voxops::portable {

using at::Tensor;

Tensor lexicographic_order(const Tensor& rows) {
  // Each sort is stable, so the first column, which is sorted last, decides.
  Tensor order = at::arange(rows.size(0), rows.options().dtype(at::kLong));
  for (int64_t column = rows.size(1) - 1; column >= 0; --column) {
    const Tensor keys = rows.select(1, column).index_select(0, order);
    order = order.index_select(0, keys.argsort(/*stable=*/true, 0));
  }
  return order;
}

Runs runs_of_equal_rows(const Tensor& rows) {
  const int64_t count = rows.size(0);
  const Tensor order = lexicographic_order(rows);
  const Tensor sorted = rows.index_select(0, order);
  const Tensor starts_a_run = rows.new_ones({count}, at::kBool);
  starts_a_run.slice(0, 1).copy_(sorted.slice(0, 1).ne(sorted.slice(0, 0, -1)).any(1));

  const Tensor starts = where_true(starts_a_run);
  const Tensor run_at = starts_a_run.cumsum(0).sub(1);
  const Tensor borders = at::cat({starts, starts.new_full({1}, count)});
  return {.order = order,
          .run_at = run_at,
          .place = at::arange(count, order.options()).sub(starts.index_select(0, run_at)),
          .lengths = borders.slice(0, 1).sub(starts),
          .firsts = order.index_select(0, starts)};
}

Tensor inverted(const Tensor& permutation) {
  const Tensor numbers = at::arange(permutation.size(0), permutation.options());
  return numbers.index_copy(0, permutation, numbers);
}

}  // namespace voxops::portable
