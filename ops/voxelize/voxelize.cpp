#include "voxops/ops/voxelize/voxelize.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/tracing.h"
#include "voxops/ops/voxelize/checked_cloud.h"
#include "voxops/ops/voxelize/voxelize_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using Doubles = at::ArrayRef<double>;
using SampleSizes = at::OptionalSymIntArrayRef;
using HardOutputs = std::tuple<Tensor, Tensor, Tensor, Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

std::optional<Tensor> sample_offsets(const char* op, SampleSizes sizes, const Tensor& points) {
  if (!sizes) {
    return std::nullopt;
  }
  const int64_t count = points.size(0);
  std::vector<int64_t> offsets{0};
  for (const int64_t size : C10_AS_INTARRAYREF_SLOW(*sizes)) {
    TORCH_CHECK(size >= 0 && size <= count, op, ": sample_sizes must be from 0 to ", count,
                ", got ", size);
    offsets.push_back(offsets.back() + size);
  }
  TORCH_CHECK(!sizes->empty() && offsets.back() == count, op,
              ": sample_sizes must hold at least one size and add up to the ", count,
              " points, got ", sizes->size(), " that add up to ", offsets.back());
  if (detail::is_capturing(points)) {
    return detail::filled_with(offsets, points.options().dtype(at::kLong));
  }
  return at::tensor(offsets).to(points.device(), at::kLong, /*non_blocking=*/true);
}

Tensor dynamic_voxelize_kernel(const Tensor& points, Doubles voxel_size, Doubles point_range,
                               SampleSizes sample_sizes) {
  constexpr const char* kOp = "dynamic_voxelize";
  const detail::CheckedCloud cloud(kOp, points, voxel_size, point_range);
  const std::optional<Tensor> offsets = sample_offsets(kOp, sample_sizes, points);
  Tensor coords = points.new_empty({points.size(0), 3}, at::kInt);
  dynamic_voxelize_forward_impl(cloud.positions(), coords, sizes_of(cloud.grid()),
                                range_of(cloud.grid()), 3);
  if (!offsets) {
    return coords;
  }
  const Tensor rows = at::arange(points.size(0), offsets->options());
  const Tensor samples =
      at::searchsorted(offsets->slice(0, 1), rows, /*out_int32=*/true, /*right=*/true);
  return at::cat({samples.unsqueeze(1), coords}, 1);
}
using DynamicVoxelize = detail::Operator<"dynamic_voxelize", dynamic_voxelize_kernel>;

HardOutputs hard_voxelize_kernel(const Tensor& points, Doubles voxel_size, Doubles point_range,
                                 int64_t max_points, std::optional<int64_t> max_voxels,
                                 SampleSizes sample_sizes) {
  constexpr const char* kOp = "hard_voxelize";
  const detail::CheckedCloud cloud(kOp, points, voxel_size, point_range);
  const detail::VoxelLimits limits(max_points, max_voxels);
  const auto [voxels, coords, counts, point_to_slot] =
      hard_voxelize_batch_impl(cloud.positions(), sample_offsets(kOp, sample_sizes, points),
                               cloud.grid(), limits.points, limits.voxels);
  return {cloud.with_own_points(voxels, point_to_slot), coords, counts, point_to_slot};
}
using HardVoxelize = detail::Operator<"hard_voxelize", hard_voxelize_kernel>;

Tensor hard_voxelize_backward_kernel(const Tensor& grad, const Tensor& point_to_slot) {
  Argument("hard_voxelize", "grad", grad).dims(3).floating();
  Argument("hard_voxelize", "point_to_slot", point_to_slot).dims(1).dtype(at::kInt);
  TORCH_CHECK(grad.size(0) * grad.size(1) <= kMaxRows, "hard_voxelize: grad must have at most ",
              kMaxRows, " slots, got shape ", grad.sizes());
  return hard_voxelize_backward_impl(grad.contiguous(), point_to_slot.contiguous());
}
using HardVoxelizeBackward =
    detail::Operator<"_hard_voxelize_backward", hard_voxelize_backward_kernel>;

struct HardVoxelizeGradient : torch::autograd::Function<HardVoxelizeGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& points, Doubles voxel_size,
                               Doubles point_range, int64_t max_points,
                               std::optional<int64_t> max_voxels, SampleSizes sample_sizes) {
    auto [voxels, coords, counts, point_to_slot] = HardVoxelize::call_below_autograd(
        points, voxel_size, point_range, max_points, max_voxels, sample_sizes);
    context->save_for_backward({point_to_slot});
    context->set_materialize_grads(false);
    return {voxels, coords, counts, point_to_slot};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list result(6);
    if (grads[0].defined()) {
      result[0] = HardVoxelizeBackward::call(grads[0], context->get_saved_variables()[0]);
    }
    return result;
  }
};

struct HardVoxelizeBackwardGradient : torch::autograd::Function<HardVoxelizeBackwardGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& grad, const Tensor& point_to_slot) {
    context->save_for_backward({point_to_slot});
    context->saved_data["shape"] = grad.sym_sizes();
    return HardVoxelizeBackward::call_below_autograd(grad, point_to_slot);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const std::vector<int64_t> shape = context->saved_data["shape"].toIntVector();
    return {
        detail::placed_in_slots(grads[0], context->get_saved_variables()[0], shape[0], shape[1]),
        {}};
  }
};

SampleSizes symbolic(at::OptionalIntArrayRef sizes) {
  return sizes ? SampleSizes(c10::fromIntArrayRefSlow(*sizes)) : std::nullopt;
}

}  // namespace

Tensor dynamic_voxelize(const Tensor& points, Doubles voxel_size, Doubles point_range,
                        at::OptionalIntArrayRef sample_sizes) {
  return DynamicVoxelize::call(points, voxel_size, point_range, symbolic(sample_sizes));
}

Voxels hard_voxelize(const Tensor& points, Doubles voxel_size, Doubles point_range,
                     int64_t max_points, std::optional<int64_t> max_voxels,
                     at::OptionalIntArrayRef sample_sizes) {
  return std::make_from_tuple<Voxels>(HardVoxelize::call(
      points, voxel_size, point_range, max_points, max_voxels, symbolic(sample_sizes)));
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.voxelize");
  DynamicVoxelize::define(library, {"(Tensor points, float[] voxel_size, float[] point_range,"
                                    " SymInt[]? sample_sizes=None) -> Tensor"});
  HardVoxelize::define<HardVoxelizeGradient>(
      library, {"(Tensor points, float[] voxel_size, float[] point_range,"
                " int max_points, int? max_voxels=None, SymInt[]? sample_sizes=None)"
                " -> (Tensor voxels, Tensor coords, Tensor counts, Tensor point_to_slot)"});
  HardVoxelizeBackward::define<HardVoxelizeBackwardGradient>(
      library, {"(Tensor grad, Tensor point_to_slot) -> Tensor"});
}

}  // namespace voxops
