#include "support/sorted_rows.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::portable {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> unique_rows(const Tensor& rows) {
  const Runs runs = runs_of_equal_rows(rows);
  const auto [index, by_first_row] = runs.firsts.sort();
  const Tensor number_at = inverted(by_first_row).index_select(0, runs.run_at);
  return {index, number_at.index_copy(0, runs.order, number_at)};
}

}  // namespace

REGISTER_PORTABLE_IMPL(unique_rows_impl, unique_rows);

}  // namespace voxops::portable
