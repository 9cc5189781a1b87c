#include "regions/regions.h"

#include "support/tensors.h"
#include "voxops/ops/regions/scene_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Tensor first_box(const Tensor& points, const Tensor& boxes,
                 const std::optional<Tensor>& point_offsets,
                 const std::optional<Tensor>& box_offsets) {
  Context context;
  Tensor first = allocate(shape_per_row(points), at::kInt);
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    launch_first_box(context, scene, first.mutable_data_ptr<int32_t>());
  });
  return first;
}

Tensor centre_boxes(const Tensor& boxes) {
  Context context;
  Tensor centred = allocate(boxes.sizes(), boxes.scalar_type());
  with_real_of(boxes, [&]<class Real>(Real) {
    launch_centre_boxes(context, boxes.const_data_ptr<Real>(), boxes.numel(),
                        centred.mutable_data_ptr<Real>());
  });
  return centred;
}

Tensor box_mask(const Tensor& points, const Tensor& boxes, at::ScalarType dtype) {
  Context context;
  Tensor mask = allocate(shape_per_row(points, boxes.size(1)), dtype);
  regions::with_scene(points, boxes, {}, {}, [&](const auto& scene) {
    launch_box_mask(context, scene,
                    {.flags = mask.mutable_data_ptr(),
                     .columns = boxes.size(1),
                     .flag_bytes = static_cast<int>(mask.element_size())});
  });
  return mask;
}

std::tuple<Tensor, Tensor> box_slots(const Tensor& points, const Tensor& boxes,
                                     const std::optional<Tensor>& point_offsets,
                                     const std::optional<Tensor>& box_offsets, int64_t slots) {
  Context context;
  const Tensor rows = allocate(shape_per_row(boxes, slots), at::kInt);
  const Tensor counts = allocate(shape_per_row(boxes), at::kInt);
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    launch_box_slots(context, scene,
                     {.slots = static_cast<int>(slots),
                      .rows = rows.mutable_data_ptr<int32_t>(),
                      .counts = counts.mutable_data_ptr<int32_t>()});
  });
  return {rows, counts};
}

std::tuple<Tensor, Tensor, Tensor> pool_cells(const Tensor& points, const Tensor& boxes,
                                              const std::optional<Tensor>& point_offsets,
                                              const std::optional<Tensor>& box_offsets,
                                              const Tensor& features, at::IntArrayRef grid,
                                              int64_t capacity, reduce_t reduce) {
  Context context;
  const regions::CellPooling pooling = regions::pooling_of(grid, features.size(1), reduce);
  const regions::PooledCells result(
      boxes, features.scalar_type(), pooling,
      [](at::IntArrayRef shape, at::ScalarType dtype) { return allocate(shape, dtype); });
  const auto launch = [&]<class Real>(const regions::SceneView<Real>& scene) {
    with_real_of(features, [&]<class Value>(Value) {
      CellPoolLaunchers<Real, Value>::forward(context, scene,
                                              result.view<Value>(pooling, features, capacity));
    });
  };
  regions::with_scene(points, boxes, point_offsets, box_offsets, launch);
  return {result.pooled, result.counts, result.decisive_rows};
}

Tensor pool_cells_backward(const Tensor& points, const Tensor& boxes,
                           const std::optional<Tensor>& point_offsets,
                           const std::optional<Tensor>& box_offsets, const Tensor& grad,
                           const Tensor& counts, const Tensor& decisive_rows, at::IntArrayRef grid,
                           reduce_t reduce) {
  Context context;
  const regions::CellPooling pooling = regions::pooling_of(grid, grad.size(1), reduce);
  Tensor result = allocate({points.numel() / 3, pooling.channels}, grad.scalar_type());
  const auto launch = [&]<class Real>(const regions::SceneView<Real>& scene) {
    with_real_of(grad, [&]<class Value>(Value) {
      CellPoolLaunchers<Real, Value>::backward(
          context, scene,
          regions::view_backward<Value>(pooling, grad, counts, decisive_rows, result));
    });
  };
  regions::with_scene(points, boxes, point_offsets, box_offsets, launch);
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(centre_boxes_impl, CUDA, centre_boxes);
REGISTER_DEVICE_IMPL(first_box_impl, CUDA, first_box);
REGISTER_DEVICE_IMPL(box_mask_impl, CUDA, box_mask);
REGISTER_DEVICE_IMPL(box_slots_impl, CUDA, box_slots);
REGISTER_DEVICE_IMPL(pool_cells_impl, CUDA, pool_cells);
REGISTER_DEVICE_IMPL(pool_cells_backward_impl, CUDA, pool_cells_backward);

}  // namespace voxops::cuda
