// The nearest point in both directions between two clouds. Two calls of nearest_neighbors would
// give the same, but on a GPU their autograd nodes and views would cost more than the search.

#include <torch/csrc/autograd/custom_function.h>

#include <array>

#include "voxops/ops/common/operator.h"
#include "voxops/ops/points/checked_search.h"
#include "voxops/ops/points/neighbors_impl.h"
#include "voxops/ops/points/pulls.h"

namespace voxops::points {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Returns the squared distances from each row of `first` to `second`, those of the way back, and
/// then the rows for both.
std::tuple<Tensor, Tensor, Tensor, Tensor> chamfer_kernel(const Tensor& first,
                                                          const Tensor& second) {
  const CheckedSearch search("chamfer_distance", first, second, {}, {}, /*k=*/1);
  const auto nearest = [&](const Tensor& points, const Tensor& queries) {
    const auto [rows, distances] = nearest_neighbors_impl(points, queries, {}, {}, /*k=*/1);
    return std::pair(search.as_given(rows.squeeze(2)), search.as_given(distances.squeeze(2)));
  };
  const auto [rows_there, there] = nearest(search.queries.rows, search.points.rows);
  const auto [rows_back, back] = nearest(search.points.rows, search.queries.rows);
  return {there, back, rows_there, rows_back};
}
using Chamfer = detail::Operator<"_chamfer", chamfer_kernel>;

struct ChamferGradient : torch::autograd::Function<ChamferGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& first,
                               const Tensor& second) {
    const auto [there, back, rows_there, rows_back] = Chamfer::call_below_autograd(first, second);
    context->save_for_backward({first, second, rows_there, rows_back});
    context->set_materialize_grads(false);
    return {there, back, rows_there, rows_back};
  }

  /// Direction 0 has the cloud 0 as its queries, and direction 1 the cloud 1.
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    std::array<std::optional<Pulls>, 2> directions;
    for (size_t cloud = 0; cloud < 2; ++cloud) {
      if (grads[cloud].defined()) {
        directions[cloud].emplace(grads[cloud].unsqueeze(-1), saved[1 - cloud], saved[cloud],
                                  saved[2 + cloud].unsqueeze(-1));
      }
    }
    variable_list result(2);
    for (size_t cloud = 0; cloud < 2; ++cloud) {
      const std::optional<Pulls>& as_queries = directions[cloud];
      const std::optional<Pulls>& as_points = directions[1 - cloud];
      if (!context->needs_input_grad(cloud)) {
        continue;
      }
      if (as_queries && as_points) {
        result[cloud] = as_queries->per_query().sub(as_points->per_point());
      } else if (as_queries) {
        result[cloud] = as_queries->per_query();
      } else if (as_points) {
        result[cloud] = as_points->per_point().neg();
      }
    }
    return result;
  }
};

}  // namespace
}  // namespace voxops::points

namespace voxops {

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.points");
  points::Chamfer::define<points::ChamferGradient>(
      library, {"(Tensor first, Tensor second)"
                " -> (Tensor there, Tensor back, Tensor rows_there, Tensor rows_back)"});
}

}  // namespace voxops
