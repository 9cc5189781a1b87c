#include "voxops/ops/points/pulls_impl.h"

#include "voxops/ops/points/pulls_formula.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops::points {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> default_neighbor_pulls(const Tensor& grad, const Tensor& points,
                                                  const Tensor& queries, const Tensor& rows) {
  return pulls_by_formula(grad, points, queries, rows, [](const Tensor& all, const Tensor& some) {
    return reduce_groups_backward_impl(all, some, {}, {}, SUM);  // A gather is a sum's gradient.
  });
}

}  // namespace
}  // namespace voxops::points

namespace voxops {

VOXOPS_DEFINE_IMPL(neighbor_pulls_impl, points::default_neighbor_pulls);

}  // namespace voxops
