// A task takes boxes, and lists the points of each from the tiles of its sample.

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "regions/point_tile.h"
#include "regions/scene_team.h"
#include "support/memory.h"
#include "support/simd.h"
#include "voxops/ops/regions/regions_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// A scene whose points are loaded into tiles once, for all its boxes.
template <class Real>
class TiledScene {
 public:
  using Tile = PointTile<Real>;
  using Frame = regions::BoxFrame<Real>;

  explicit TiledScene(const regions::SceneView<Real>& scene)
      : scene_(scene),
        tiles_(std::make_unique_for_overwrite<Tile[]>(Tile::count_for(scene.point_rows.rows))) {
    Chunks(Tile::count_for(scene.point_rows.rows), /*cost=*/500).for_each([&](Chunk chunk) {
      for (int number = chunk.begin; number < chunk.end; ++number) {
        tiles_[number].load(scene, number);
      }
    });
  }

  /// Calls body(box, its frame) for all boxes in parallel.
  template <class Body>
  void for_each_box(const Body& body) const {
    const int64_t cost = 100 + rows_per_sample(scene_.point_rows) / 4;
    Chunks(scene_.box_rows.rows, cost).for_each([&](Chunk chunk) {
      vectorized([&] {
        for (int box = chunk.begin; box < chunk.end; ++box) {
          body(box, Frame::of(scene_.box(box)));
        }
      });
    });
  }

  int count_points(int box, const Frame& frame) const {
    const RowSpan candidates = scene_.points_beside(box);
    int count = 0;
    for (int tile = candidates.begin / Tile::kRows; tile < Tile::count_for(candidates.end);
         ++tile) {
      tiles_[tile].test(frame, candidates, [&](int /*lane*/, bool inside) { count += inside; });
    }
    return count;
  }

  /// Writes the rows of the box's first points, `most` at most. Returns how many it wrote.
  int list_points(int box, const Frame& frame, int most, int32_t* rows) const {
    const RowSpan candidates = scene_.points_beside(box);
    const int end = Tile::count_for(candidates.end);
    int count = 0;
    for (int tile = candidates.begin / Tile::kRows; tile < end && count < most; ++tile) {
      tiles_[tile].for_each_inside(frame, candidates, [&](int row) {
        if (count < most) {
          rows[count++] = row;
        }
      });
    }
    return count;
  }

 private:
  regions::SceneView<Real> scene_;
  std::unique_ptr<Tile[]> tiles_;
};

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

/// Gives -1 to each of a box's `cells` that `capacity` earlier ones equal. They lie in `of_box`.
void drop_cell_overflow(int32_t* cells, int count, RowSpan of_box, int64_t capacity) {
  if (count <= capacity) {
    return;
  }
  std::vector<int> taken(of_box.size());
  for (int pair = 0; pair < count; ++pair) {
    if (taken[cells[pair] - of_box.begin]++ >= capacity) {
      cells[pair] = -1;
    }
  }
}

template <class Real>
std::tuple<Tensor, Tensor> list_box_cells(const regions::SceneView<Real>& scene,
                                          regions::Xyz<int> grid, int64_t capacity) {
  const TiledScene tiled(scene);
  std::vector<int64_t> starts(scene.box_rows.rows + 1);
  tiled.for_each_box(
      [&](int box, const auto& frame) { starts[box + 1] = tiled.count_points(box, frame); });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  regions::check_pair_count(starts.back());

  const Tensor rows = allocate({starts.back()}, at::kInt);
  const Tensor cells = allocate({starts.back()}, at::kInt);
  int32_t* all_rows = rows.mutable_data_ptr<int32_t>();
  int32_t* all_cells = cells.mutable_data_ptr<int32_t>();
  const int volume = grid.x * grid.y * grid.z;
  tiled.for_each_box([&](int box, const auto& frame) {
    int32_t* row_of = all_rows + starts[box];
    int32_t* cell_of = all_cells + starts[box];
    const int count =
        tiled.list_points(box, frame, static_cast<int>(starts[box + 1] - starts[box]), row_of);
    for (int pair = 0; pair < count; ++pair) {
      cell_of[pair] = box * volume + frame.cell_of(scene.point(row_of[pair]), grid);
    }
    drop_cell_overflow(cell_of, count, {box * volume, (box + 1) * volume}, capacity);
  });
  return {rows, cells};
}

std::tuple<Tensor, Tensor> box_cells(const Tensor& points, const Tensor& boxes,
                                     const std::optional<Tensor>& point_offsets,
                                     const std::optional<Tensor>& box_offsets, at::IntArrayRef grid,
                                     int64_t capacity) {
  std::tuple<Tensor, Tensor> pairs;
  regions::with_scene(points, boxes, point_offsets, box_offsets, [&](const auto& scene) {
    with_scene_team(scene,
                    [&] { pairs = list_box_cells(scene, regions::grid_of(grid), capacity); });
  });
  return pairs;
}

}  // namespace

REGISTER_DEVICE_IMPL(box_slots_impl, CPU, box_slots);
REGISTER_DEVICE_IMPL(box_cells_impl, CPU, box_cells);

}  // namespace voxops::cpu
