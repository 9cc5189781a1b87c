#include "regions/scene_team.h"
#include "regions/tiled_scene.h"
#include "support/memory.h"
#include "voxops/ops/regions/scene_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> box_slots(const Tensor& points, const Tensor& boxes,
                                     const std::optional<Tensor>& point_offsets,
                                     const std::optional<Tensor>& box_offsets, int64_t slots) {
  const Tensor rows = allocate(shape_per_row(boxes, slots), at::kInt);
  const Tensor counts = allocate(shape_per_row(boxes), at::kInt);
  int32_t* all_rows = rows.mutable_data_ptr<int32_t>();
  int32_t* count_of = counts.mutable_data_ptr<int32_t>();
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    with_scene_team(scene, [&] {
      const TiledScene tiled(scene);
      tiled.for_each_box([&](int box, const auto& frame) {
        int32_t* row_at = all_rows + box * slots;
        const int count = tiled.list_points(box, frame, static_cast<int>(slots), row_at);
        for (int slot = count; slot < slots; ++slot) {
          row_at[slot] = count == 0 ? -1 : row_at[slot - count];
        }
        count_of[box] = count;
      });
    });
  });
  return {rows, counts};
}

}  // namespace

REGISTER_DEVICE_IMPL(box_slots_impl, CPU, box_slots);

}  // namespace voxops::cpu
