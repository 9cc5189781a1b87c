#pragma once

// A task takes boxes, and lists the points of each from the tiles of its sample.

#include <memory>

#include "regions/point_tile.h"
#include "regions/scene_team.h"
#include "support/parallel.h"
#include "support/simd.h"

namespace voxops::cpu {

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

  /// Calls visit(row) for the box's points, in order.
  template <class Visit>
  void for_each_point(int box, const Frame& frame, const Visit& visit) const {
    const RowSpan candidates = scene_.points_beside(box);
    for (int tile = candidates.begin / Tile::kRows; tile < Tile::count_for(candidates.end);
         ++tile) {
      tiles_[tile].for_each_inside(frame, candidates, visit);
    }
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

}  // namespace voxops::cpu
