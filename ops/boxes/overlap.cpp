#include "voxops/ops/boxes/overlap.h"

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/boxes/box_tensors.h"
#include "voxops/ops/boxes/overlap_impl.h"
#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/batch.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"

namespace voxops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

OverlapMode overlap_mode(std::string_view mode) {
  if (mode == "iou") {
    return OverlapMode::iou;
  }
  if (mode == "iof") {
    return OverlapMode::iof;
  }
  TORCH_CHECK(mode == "intersection",
              "box_overlap: mode must be 'iou', 'iof' or 'intersection', got '", mode, "'");
  return OverlapMode::intersection;
}

/// The dtypes of a comparison: that of its result, and the one that it is computed in.
struct OverlapDtypes {
  at::ScalarType result;
  at::ScalarType real;

  OverlapDtypes(const Tensor& first, const Tensor& second)
      : result(c10::promoteTypes(first.scalar_type(), second.scalar_type())),
        real(c10::promoteTypes(result, at::kFloat)) {}

  /// The boxes of all samples as one matrix.
  Tensor operand(const Tensor& boxes) const { return boxes.to(real).contiguous().flatten(0, -2); }

  /// The gradients of all samples' overlaps as one vector.
  Tensor per_row(const Tensor& grad) const { return grad.to(real).contiguous().flatten(); }
};

OverlapDtypes check_box_pairs(const Tensor& first, const Tensor& second, bool aligned) {
  const Argument one("box_overlap", "first", first);
  const Argument other("box_overlap", "second", second);
  const int64_t dims = aligned && first.dim() == 3 ? 3 : 2;
  one.dims(dims).floating();
  other.dims(dims).floating().same_device(one);
  const int64_t width = first.size(-1);
  TORCH_CHECK(width == box_math::kRectangleColumns || width == box_math::kBoxColumns,
              "box_overlap: first must have 5 or 7 columns, got shape ", first.sizes());
  TORCH_CHECK(first.numel() / width <= kMaxRows, "box_overlap: first must have at most ", kMaxRows,
              " rows in all, got shape ", first.sizes());
  if (aligned) {
    other.shape(first.sizes());
  } else {
    other.shape({second.size(0), width});
  }
  return {first, second};
}

Tensor pairwise_overlap_kernel(const Tensor& first, const Tensor& second, std::string_view mode) {
  const OverlapDtypes dtypes = check_box_pairs(first, second, /*aligned=*/false);
  return pairwise_overlap_impl(dtypes.operand(first), dtypes.operand(second), overlap_mode(mode))
      .to(dtypes.result);
}
using PairwiseOverlap = detail::Operator<"_pairwise_overlap", pairwise_overlap_kernel>;

Tensor aligned_overlap_kernel(const Tensor& first, const Tensor& second, std::string_view mode) {
  const OverlapDtypes dtypes = check_box_pairs(first, second, /*aligned=*/true);
  return aligned_overlap_impl(dtypes.operand(first), dtypes.operand(second), overlap_mode(mode))
      .to(dtypes.result)
      .view(shape_per_row(first));
}
using AlignedOverlap = detail::Operator<"_aligned_overlap", aligned_overlap_kernel>;

std::tuple<Tensor, Tensor> aligned_overlap_backward_kernel(const Tensor& grad, const Tensor& first,
                                                           const Tensor& second,
                                                           std::string_view mode) {
  const OverlapDtypes dtypes = check_box_pairs(first, second, /*aligned=*/true);
  Argument("box_overlap", "grad", grad).floating().shape(shape_per_row(first));
  const auto [first_grad, second_grad] = aligned_overlap_backward_impl(
      dtypes.per_row(grad), dtypes.operand(first), dtypes.operand(second), overlap_mode(mode));
  return {first_grad.to(first.scalar_type()).view(first.sizes()),
          second_grad.to(second.scalar_type()).view(first.sizes())};
}
using AlignedOverlapBackward =
    detail::Operator<"_aligned_overlap_backward", aligned_overlap_backward_kernel>;

struct AlignedOverlapGradient : torch::autograd::Function<AlignedOverlapGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& first, const Tensor& second,
                        std::string_view mode) {
    context->save_for_backward({first, second});
    context->saved_data["mode"] = std::string(mode);
    return AlignedOverlap::call_below_autograd(first, second, mode);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const std::string& mode = context->saved_data["mode"].toStringRef();
    variable_list result(3);
    if (needs_derivative(grads[0], saved[0], saved[1])) {
      // Autograd finds the second derivative by following the gradient's formula.
      const OverlapDtypes dtypes(saved[0], saved[1]);
      const auto [first_grad, second_grad] =
          box_math::gradients_of_rows(dtypes.per_row(grads[0]), dtypes.operand(saved[0]),
                                      dtypes.operand(saved[1]), overlap_mode(mode));
      result[0] = first_grad.view_as(saved[0]);
      result[1] = second_grad.view_as(saved[1]);
    } else {
      std::tie(result[0], result[1]) =
          AlignedOverlapBackward::call(grads[0], saved[0], saved[1], mode);
    }
    return result;
  }
};

}  // namespace

Tensor box_overlap(const Tensor& first, const Tensor& second, const BoxOverlapOptions& options) {
  return options.aligned ? AlignedOverlap::call(first, second, options.mode)
                         : PairwiseOverlap::call(first, second, options.mode);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.boxes");
  PairwiseOverlap::define(library, {"(Tensor first, Tensor second, str mode) -> Tensor"});
  AlignedOverlap::define<AlignedOverlapGradient>(
      library, {"(Tensor first, Tensor second, str mode) -> Tensor"});
  AlignedOverlapBackward::define(
      library, {"(Tensor grad, Tensor first, Tensor second, str mode) -> (Tensor, Tensor)"});
}

}  // namespace voxops
