#pragma once

// A task takes tiles of points, and tests each against the boxes of its samples.

#include <vector>

#include "regions/point_tile.h"
#include "regions/scene_team.h"
#include "support/simd.h"

namespace voxops::cpu {

/// For each tile, calls start(tile), and then meet(tile, box's frame, its sample's points, its
/// row, its number in results) for each box of the tile's samples in ascending order.
template <class Real, class Start, class Meet>
void meet_tiles_with_boxes(const regions::SceneView<Real>& scene, const Start& start,
                           const Meet& meet) {
  std::vector<regions::BoxFrame<Real>> frames(scene.box_rows.rows);
  const auto meet_boxes = [&](const PointTile<Real>& tile) {
    const SampleRows& points = scene.point_rows;
    for (int sample = points.first_reaching(tile.rows().begin);
         sample < points.samples && points.start_of(sample) < tile.rows().end; ++sample) {
      const RowSpan candidates = points.of(sample);
      const RowSpan boxes = scene.box_rows.of(sample);
      const int zero = scene.box_rows.zero_of(sample);
      for (int box = boxes.begin; box < boxes.end; ++box) {
        meet(tile, frames[box], candidates, box, box - zero);
      }
    }
  };
  with_scene_team(scene, [&] {
    Chunks(scene.box_rows.rows, /*cost=*/40).for_each([&](Chunk chunk) {
      for (int box = chunk.begin; box < chunk.end; ++box) {
        frames[box] = regions::BoxFrame<Real>::of(scene.box(box));
      }
    });
    const int tiles = PointTile<Real>::count_for(scene.point_rows.rows);
    Chunks(tiles, /*cost=*/500 + 30 * rows_per_sample(scene.box_rows)).for_each([&](Chunk chunk) {
      vectorized([&] {
        PointTile<Real> tile;
        for (int number = chunk.begin; number < chunk.end; ++number) {
          tile.load(scene, number);
          start(tile);
          meet_boxes(tile);
        }
      });
    });
  });
}

}  // namespace voxops::cpu
