// The operators that move rows into a dense grid, and out of one. Each is the other's gradient.

#include <ATen/ops/_make_dual.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/coordinates/kernel_arguments.h"
#include "voxops/ops/dense/dense_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kDense = "dense";

DenseGrid checked_grid(const Tensor& coords, at::IntArrayRef low, at::IntArrayRef step,
                       at::IntArrayRef size, bool channels_first) {
  DenseGrid grid{};
  grid.columns = static_cast<int>(coords.size(1));
  grid.channels_first = channels_first;
  TORCH_CHECK(
      low.size() == size.size() && step.size() == size.size() && std::ssize(size) == grid.columns,
      kDense, ": low, step and the grid's shape must each hold a value for the ", grid.columns,
      " columns of coords, got ", low, ", ", step, " and ", size);
  double cells = 1;
  for (int column = 0; column < grid.columns; ++column) {
    TORCH_CHECK(low[column] >= INT32_MIN && low[column] <= INT32_MAX, kDense,
                ": the grid's first coordinate must fit in int32, got ", low);
    TORCH_CHECK(step[column] >= 1 && step[column] <= INT32_MAX, kDense,
                ": step must hold values from 1 to 2^31 - 1, got ", step);
    cells *= static_cast<double>(std::max<int64_t>(size[column], 1));
    TORCH_CHECK(
        size[column] >= 0 && cells < 0x1p62, kDense,
        ": the grid's shape must not be negative, and must have fewer than 2^62 cells, got ", size);
    grid.low[column] = low[column];
    grid.step[column] = static_cast<int32_t>(step[column]);
    grid.size[column] = size[column];
  }
  return grid;
}

/// A dense tensor's shape without its channels.
template <class Size>
std::vector<Size> grid_shape(c10::ArrayRef<Size> shape, bool channels_first) {
  std::vector<Size> sizes = shape.vec();
  TORCH_CHECK(sizes.size() >= 3, kDense, ": dense must have at least 3 dimensions, got ", shape);
  sizes.erase(channels_first ? sizes.begin() + 1 : sizes.end() - 1);
  return sizes;
}

Tensor to_dense_kernel(const Tensor& features, const Tensor& coords, at::IntArrayRef low,
                       at::IntArrayRef step, c10::SymIntArrayRef size, bool channels_first) {
  const Tensor rows = detail::int32_rows(kDense, "coords", coords);
  Argument(kDense, "features", features).dims(2).same_rows(Argument(kDense, "coords", rows));
  return to_dense_impl(
      features.contiguous(), rows,
      checked_grid(rows, low, step, C10_AS_INTARRAYREF_SLOW(size), channels_first));
}
using ToDense = detail::Operator<"_to_dense", to_dense_kernel>;

Tensor from_dense_kernel(const Tensor& dense, const Tensor& coords, at::IntArrayRef low,
                         at::IntArrayRef step, bool channels_first) {
  detail::check_dense(kDense, "dense", dense);
  const Tensor rows = detail::int32_rows(kDense, "coords", coords);
  const Axes size = grid_shape(dense.sizes(), channels_first);
  return from_dense_impl(dense.contiguous(), rows,
                         checked_grid(rows, low, step, size, channels_first));
}
using FromDense = detail::Operator<"_from_dense", from_dense_kernel>;

/// Where the rows lie, for either direction.
struct Placement {
  Axes low;
  Axes step;
  std::vector<c10::SymInt> size;
  bool channels_first;

  Tensor move(bool to_dense, const Tensor& values, const Tensor& coords) const {
    return to_dense ? ToDense::call(values, coords, low, step, size, channels_first)
                    : FromDense::call(values, coords, low, step, channels_first);
  }
};

template <bool kToDense>
struct MoveGradient : torch::autograd::Function<MoveGradient<kToDense>> {
  /// The move is linear, so a forward-mode tangent makes the same one.
  static Tensor record(const Tensor& values, const Tensor& coords, const Placement& placement) {
    if (const Tensor& tangent = values._fw_grad(/*level=*/0); tangent.defined()) {
      return at::_make_dual(placement.move(kToDense, values._fw_primal(/*level=*/0), coords),
                            placement.move(kToDense, tangent, coords), /*level=*/0);
    }
    return MoveGradient::apply(values, coords, placement);
  }

  static Tensor forward(AutogradContext* context, const Tensor& values, const Tensor& coords,
                        const Placement& placement) {
    context->save_for_backward({coords});
    context->saved_data["low"] = placement.low;
    context->saved_data["step"] = placement.step;
    context->saved_data["size"] = c10::SymIntArrayRef(placement.size);
    context->saved_data["channels_first"] = placement.channels_first;
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return placement.move(kToDense, values, coords);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& saved = context->saved_data;
    const Placement placement{saved["low"].toIntVector(), saved["step"].toIntVector(),
                              saved["size"].toSymIntVector(), saved["channels_first"].toBool()};
    return {placement.move(!kToDense, grads[0], context->get_saved_variables()[0]), {}, {}};
  }
};

struct ToDenseGradient {
  static Tensor apply(const Tensor& features, const Tensor& coords, at::IntArrayRef low,
                      at::IntArrayRef step, c10::SymIntArrayRef size, bool channels_first) {
    return MoveGradient<true>::record(features, coords,
                                      {low.vec(), step.vec(), size.vec(), channels_first});
  }
};

struct FromDenseGradient {
  static Tensor apply(const Tensor& dense, const Tensor& coords, at::IntArrayRef low,
                      at::IntArrayRef step, bool channels_first) {
    return MoveGradient<false>::record(
        dense, coords,
        {low.vec(), step.vec(), grid_shape(dense.sym_sizes(), channels_first), channels_first});
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.dense");
  ToDense::define<ToDenseGradient>(
      library, {"(Tensor features, Tensor coords, int[] low, int[] step, SymInt[] size,"
                " bool channels_first) -> Tensor"});
  FromDense::define<FromDenseGradient>(
      library,
      {"(Tensor dense, Tensor coords, int[] low, int[] step, bool channels_first) -> Tensor"});
}

}  // namespace voxops
