#include "voxops/ops/common/gather.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

namespace voxops {

at::Tensor gaps_to_end(const at::Tensor& index, int64_t end) {
  return index.to(at::kLong).masked_fill(index.lt(0).logical_or(index.ge(end)), end);
}

at::Tensor gather_rows(const at::Tensor& source, const at::Tensor& index, const at::Scalar& fill) {
  std::vector<int64_t> one_row = source.sizes().vec();
  one_row[0] = 1;
  return at::cat({source, source.new_full(one_row, fill)})
      .index_select(0, gaps_to_end(index, source.size(0)));
}

at::Tensor detail::gather_winners(const at::Tensor& source, const at::Tensor& rows) {
  const at::Tensor is_gap = rows.lt(0).logical_or(rows.ge(source.sym_size(0)));
  return at::constant_pad_nd(source, {0, 0, 1, 0})
      .gather(0, rows.to(at::kLong).add(1).masked_fill(is_gap, 0));
}

}  // namespace voxops
