#include "regions/regions.h"

#include "support/tensors.h"
#include "voxops/ops/regions/regions_impl.h"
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

std::tuple<Tensor, Tensor> box_cells(const Tensor& points, const Tensor& boxes,
                                     const std::optional<Tensor>& point_offsets,
                                     const std::optional<Tensor>& box_offsets, at::IntArrayRef grid,
                                     int64_t capacity) {
  Context context;
  Tensor rows;
  Tensor cells;
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    const int64_t shares = int64_t{scene.box_rows.rows} * kSharesPerBox;
    const Tensor counts = allocate({shares}, at::kLong);
    launch_count_box_shares(context, scene, counts.mutable_data_ptr<int64_t>());
    const Tensor ends = counts.cumsum(0);
    const int64_t* share_ends = ends.const_data_ptr<int64_t>();
    const int pairs = shares == 0 ? 0 : fetch_pair_count(context, share_ends + shares - 1);
    regions::check_pair_count(pairs);
    rows = allocate({pairs}, at::kInt);
    cells = allocate({pairs}, at::kInt);
    launch_box_cells(context, scene,
                     {.share_ends = share_ends,
                      .grid = regions::grid_of(grid),
                      .capacity = static_cast<int>(capacity),
                      .pairs = pairs,
                      .rows = rows.mutable_data_ptr<int32_t>(),
                      .cells = cells.mutable_data_ptr<int32_t>()});
  });
  return {rows, cells};
}

Tensor take_rows(const Tensor& features, const Tensor& rows) {
  Context context;
  Tensor output = allocate({rows.size(0), features.size(1)}, features.scalar_type());
  launch_take_rows(context, {.type = float_type_of(features),
                             .features = features.const_data_ptr(),
                             .feature_rows = rows_of(features),
                             .channels = features.size(1),
                             .sources = rows.const_data_ptr<int32_t>(),
                             .rows = rows_of(rows),
                             .output = output.mutable_data_ptr()});
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(first_box_impl, CUDA, first_box);
REGISTER_DEVICE_IMPL(box_mask_impl, CUDA, box_mask);
REGISTER_DEVICE_IMPL(box_slots_impl, CUDA, box_slots);
REGISTER_DEVICE_IMPL(box_cells_impl, CUDA, box_cells);
REGISTER_DEVICE_IMPL(take_rows_impl, CUDA, take_rows);

}  // namespace voxops::cuda
