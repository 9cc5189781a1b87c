#include <algorithm>

#include "regions/meet_tiles.h"
#include "support/memory.h"
#include "voxops/ops/regions/scene_tensors.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

Tensor first_box(const Tensor& points, const Tensor& boxes,
                 const std::optional<Tensor>& point_offsets,
                 const std::optional<Tensor>& box_offsets) {
  Tensor result = allocate(shape_per_row(points), at::kInt);
  int32_t* first = result.mutable_data_ptr<int32_t>();
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    meet_tiles_with_boxes(
        scene,
        [=](const auto& tile) { std::fill_n(first + tile.rows().begin, tile.rows().size(), -1); },
        [=](const auto& tile, const auto& frame, RowSpan candidates, int /*row*/, int box) {
          // As unsigned numbers, all boxes are lower than the -1 of a point that has none yet.
          auto* lowest = reinterpret_cast<uint32_t*>(first + tile.rows().begin);
          tile.test(frame, candidates, [=](int lane, bool inside) {
            const uint32_t found = inside ? box : UINT32_MAX;
            const uint32_t earlier = lowest[lane];
            lowest[lane] = std::min(earlier, found);
          });
        });
  });
  return result;
}

/// A tile clears its own rows, which are then in cache when it sets the few flags among them.
template <class Flag>
void fill_box_mask(const Tensor& points, const Tensor& boxes, Flag* mask) {
  const int64_t columns = boxes.size(1);
  regions::with_scene(points, boxes, {}, {}, [&](const auto& scene) {
    meet_tiles_with_boxes(
        scene,
        [=](const auto& tile) {
          std::fill_n(mask + tile.rows().begin * columns, tile.rows().size() * columns, Flag{0});
        },
        [=](const auto& tile, const auto& frame, RowSpan candidates, int /*row*/, int box) {
          tile.for_each_inside(frame, candidates,
                               [=](int row) { mask[row * columns + box] = Flag{1}; });
        });
  });
}

Tensor box_mask(const Tensor& points, const Tensor& boxes, at::ScalarType dtype) {
  Tensor mask = allocate(shape_per_row(points, boxes.size(1)), dtype);
  if (dtype == at::kBool) {
    fill_box_mask(points, boxes, mask.mutable_data_ptr<bool>());
  } else {
    fill_box_mask(points, boxes, mask.mutable_data_ptr<int32_t>());
  }
  return mask;
}

}  // namespace

REGISTER_DEVICE_IMPL(first_box_impl, CPU, first_box);
REGISTER_DEVICE_IMPL(box_mask_impl, CPU, box_mask);

}  // namespace voxops::cpu
