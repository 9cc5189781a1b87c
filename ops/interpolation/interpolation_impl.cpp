#include "voxops/ops/interpolation/interpolation_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops {
namespace {

using at::Tensor;

Tensor default_weighted_sum(const Tensor& features, const Tensor& sources, const Tensor& weights,
                            const Tensor& offsets) {
  const Tensor is_gap = sources.lt(0).logical_or(sources.ge(features.size(0)));
  const Tensor terms =
      gather_rows(features, sources, 0).mul(weights.masked_fill(is_gap, 0).unsqueeze(1));
  const Tensor order = at::arange(sources.size(0), sources.options());
  const Tensor rows = at::searchsorted(offsets, order, /*out_int32=*/true, /*right=*/true).sub(1);
  return std::get<0>(reduce_groups_impl(terms, rows.masked_fill(rows.ge(offsets.size(0) - 1), -1),
                                        order, offsets,
                                        /*crowded=*/false, SUM, /*with_winners=*/false))
      .to(features.scalar_type());
}

}  // namespace

VOXOPS_DEFINE_IMPL(weighted_sum_impl, default_weighted_sum);

}  // namespace voxops
