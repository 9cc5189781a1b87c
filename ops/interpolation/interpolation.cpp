#include "voxops/ops/interpolation/interpolation.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/tracing.h"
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

/// The gradient of the weights: each corner's row of `of_voxels`, times its point's row of
/// `of_points`. It takes one corner at a time, so that no buffer grows with corners times channels.
Tensor corner_products(const Tensor& of_voxels, const Tensor& of_points, const Tensor& table,
                       const Tensor& weights) {
  std::vector<Tensor> products;
  const Tensor ones = at::ones_like(weights.narrow(1, 0, 1));
  for (const Tensor& corner : table.split(1, 1)) {
    const Tensor rows = WeighCorners::call(of_voxels, corner, ones, 0, /*adjoint=*/false);
    products.push_back(widened(rows).mul(of_points).sum(1, /*keepdim=*/true));
  }
  return at::cat(products, 1);
}

struct WeighCornersGradient : torch::autograd::Function<WeighCornersGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& table,
                        const Tensor& weights, const c10::SymInt& rows, bool adjoint) {
    context->save_for_backward({table, weights, weights.requires_grad() ? features : Tensor()});
    context->saved_data = {{"rows", adjoint ? rows : features.sym_size(0)}, {"adjoint", adjoint}};
    return WeighCorners::call_below_autograd(features, table, weights, rows, adjoint);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [table, weights, features] = std::tie(saved[0], saved[1], saved[2]);
    const bool adjoint = context->saved_data["adjoint"].toBool();
    variable_list result(5);
    if (context->needs_input_grad(0)) {
      const c10::SymInt rows = context->saved_data["rows"].toSymInt();
      result[0] = WeighCorners::call(grads[0], table, weights, rows, !adjoint);
    }
    if (context->needs_input_grad(2)) {
      result[2] = adjoint ? corner_products(grads[0], features, table, weights)
                          : corner_products(features, grads[0], table, weights);
    }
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
  // A symbolic size is checked when the operator runs.
  const int64_t count = points.sym_size(0).maybe_as_int().value_or(0);
  TORCH_CHECK(count <= kMaxRows >> dimension, op, ": points must have at most ",
              kMaxRows >> dimension, " rows in ", dimension, " dimensions, got ", count);
  const Tensor exact = points.to(detail::has_float64(points.device()) ? at::kDouble : at::kFloat);
  const Tensor steps = detail::filled_with(stride, exact.options());
  const Tensor places = exact.slice(1, 1).div(steps);
  const Tensor floors = places.detach().floor();
  const Tensor corners = at::cat({exact.detach().narrow(1, 0, 1).round(), floors.mul(steps)}, 1);
  const Tensor first_corners =
      detail::require(corners.to(at::kInt), corners.ge(INT32_MIN).logical_and(corners.lt(0x1p31)),
                      c10::str(op, ": points must be finite and fit in int32"));
  const Tensor shares = places.sub(floors).to(at::toOpMathType(features.scalar_type()));
  Tensor weights = shares.new_ones_symint({points.sym_size(0), 1});
  for (const Tensor& share : shares.split(1, 1)) {
    weights = at::cat({weights.mul(share.neg().add(1)), weights.mul(share)}, 1);
  }
  return {.first_corners = first_corners, .weights = weights};
}

}  // namespace

Interpolated interpolate(CoordinateManager& manager, const CoordinateMapKey& key,
                         const Tensor& features, const Tensor& points) {
  manager.check_features("interpolate", "features", key, features);
  const Cells cells = cells_of("interpolate", points, features, manager.coarser_stride(key, 1));
  manager.check_on_grid(key);
  const Tensor corners = manager.neighbors(key, cells.first_corners, KernelRegion::cell({2}));
  return {.features = WeighCorners::call(features, corners, cells.weights, 0, /*adjoint=*/false),
          .corners = corners,
          .weights = cells.weights};
}

Splatted splat(CoordinateManager& manager, const Tensor& points, const Tensor& features) {
  Argument("splat", "features", features)
      .dims(2)
      .floating()
      .same_rows(Argument("splat", "points", points).dims(2));
  const Axes unit(manager.dimension(), 1);
  const Cells cells = cells_of("splat", points, features, unit);
  const KernelRegion cell = KernelRegion::cell({2});
  const auto inserted = manager.insert_temporary(std::get<0>(detail::dilate(
      cells.first_corners, cell.offsets(unit), unit, /*extent=*/{}, /*with_table=*/false)));
  const Tensor corners = manager.neighbors(inserted.key, cells.first_corners, cell);
  return {
      .features = WeighCorners::call(features, corners, cells.weights, inserted.index.sym_size(0),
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
