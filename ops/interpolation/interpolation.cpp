#include "voxops/ops/interpolation/interpolation.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/coordinates/coordinate_sets.h"
#include "voxops/ops/interpolation/interpolation_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.

/// Gathers from `features` through `table`, which numbers its rows. If `adjoint`, scatters into
/// `rows` rows instead.
Tensor weigh_kernel(const Tensor& features, const Tensor& table, const Tensor& weights,
                    c10::SymInt rows, bool adjoint) {
  constexpr const char* kOp = "interpolate";
  Argument(kOp, "features", features).dims(2).floating();
  const Argument corners(kOp, "table", table);
  corners.dims(2).columns(1).dtype(at::kInt);
  Argument(kOp, "weights", weights)
      .shape(table.sizes())
      .dtype(at::toOpMathType(features.scalar_type()));
  const int64_t count = rows.expect_int();
  TORCH_CHECK(table.numel() <= kMaxRows && count >= 0 && count <= kMaxRows, kOp,
              ": the rows, and the corners of all points, must number at most ", kMaxRows);
  const Tensor sources = table.contiguous().flatten();
  if (!adjoint) {
    const Tensor offsets = at::arange(0, table.numel() + 1, table.size(1), table.options());
    return weighted_sum_impl(features.contiguous(), sources, weights.contiguous().flatten(),
                             offsets);
  }
  Argument(kOp, "features", features).same_rows(corners);
  const auto [order, offsets] = group_by_index_impl(sources, count);
  return weighted_sum_impl(features.contiguous(), order.div(table.size(1), "floor"),
                           weights.flatten().index_select(0, order), offsets);
}
using WeighCorners = detail::Operator<"_weigh_corners", weigh_kernel>;

struct WeighCornersGradient : torch::autograd::Function<WeighCornersGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& table,
                        const Tensor& weights, const c10::SymInt& rows, bool adjoint) {
    context->save_for_backward({table, weights});
    context->saved_data = {{"rows", adjoint ? rows : features.sym_size(0)}, {"adjoint", adjoint}};
    return WeighCorners::call_below_autograd(features, table, weights, rows, adjoint);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    variable_list result(5);
    result[0] =
        WeighCorners::call(grads[0], saved[0], saved[1], context->saved_data["rows"].toSymInt(),
                           !context->saved_data["adjoint"].toBool());
    return result;
  }
};

// NOLINTEND(performance-unnecessary-value-param)

struct Cells {
  Tensor first_corners;  ///< int32 [M, 1 + D]
  Tensor weights;        ///< [M, 2^D], in the dtype that the features accumulate in
};

Cells cells_of(const char* op, const Tensor& points, const Tensor& features, const Axes& stride) {
  const int64_t dimension = std::ssize(stride);
  Argument(op, "points", points)
      .dims(2)
      .columns(1 + dimension, 1 + dimension)
      .floating()
      .same_device(Argument(op, "features", features));
  TORCH_CHECK(points.size(0) <= kMaxRows >> dimension, op, ": points must have at most ",
              kMaxRows >> dimension, " rows in ", dimension, " dimensions, got ", points.size(0));
  const Tensor exact =
      points.detach().to(detail::has_float64(points.device()) ? at::kDouble : at::kFloat);
  const Tensor steps = at::tensor(stride).to(exact.options());
  const Tensor places = exact.slice(1, 1).div(steps);
  const Tensor corners = at::cat({exact.narrow(1, 0, 1).round(), places.floor().mul(steps)}, 1);
  TORCH_CHECK(corners.ge(INT32_MIN).logical_and(corners.lt(0x1p31)).all().item<bool>(), op,
              ": points must be finite and fit in int32");
  const Tensor shares = places.sub(places.floor()).to(at::toOpMathType(features.scalar_type()));
  Tensor weights = shares.new_ones({points.size(0), 1});
  for (const Tensor& share : shares.split(1, 1)) {
    weights = at::cat({weights.mul(share.neg().add(1)), weights.mul(share)}, 1);
  }
  return {.first_corners = corners.to(at::kInt), .weights = weights};
}

}  // namespace

Interpolated interpolate(CoordinateManager& manager, const CoordinateMapKey& key,
                         const Tensor& features, const Tensor& points) {
  manager.check_features("interpolate", "features", key, features);
  const Cells cells = cells_of("interpolate", points, features, manager.coarser_stride(key, 1));
  const Tensor corners = manager.neighbors(key, cells.first_corners, KernelRegion::cell({2}));
  return {.features = WeighCorners::call(features, corners, cells.weights, 0, /*adjoint=*/false),
          .corners = corners,
          .weights = cells.weights};
}

Splatted splat(CoordinateManager& manager, const Tensor& points, const Tensor& features) {
  Argument("splat", "features", features)
      .dims(2)
      .floating()
      .same_rows(Argument("splat", "points", points));
  const Axes unit(manager.dimension(), 1);
  const Cells cells = cells_of("splat", points, features, unit);
  const KernelRegion cell = KernelRegion::cell({2});
  const auto inserted = manager.insert(detail::dilate(cells.first_corners, cell.offsets(unit), {}));
  const Tensor corners = manager.neighbors(inserted.key, cells.first_corners, cell);
  return {.features = WeighCorners::call(features, corners, cells.weights, inserted.index.size(0),
                                         /*adjoint=*/true),
          .key = inserted.key};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.interpolation");
  WeighCorners::define<WeighCornersGradient>(
      library, {"(Tensor features, Tensor table, Tensor weights, SymInt rows,"
                " bool adjoint) -> Tensor"});
}

}  // namespace voxops
