#pragma once

#include <algorithm>
#include <cstdint>

#include "support/parallel.h"
#include "voxops/ops/regions/scene_view.h"

namespace voxops::cpu {

/// The rows of an average sample.
inline int64_t rows_per_sample(const SampleRows& rows) {
  return rows.rows / std::max(rows.samples, 1);
}

/// Runs `body`, inside with_team() if the scene has enough pairs of a point and a box. Threaded
/// would look at the sizes of the tensors, whose product is the work here.
template <class Real, class Body>
void with_scene_team(const regions::SceneView<Real>& scene, const Body& body) {
  constexpr int64_t kLeastPairs = int64_t{1} << 18;
  if (scene.point_rows.rows * rows_per_sample(scene.box_rows) < kLeastPairs) {
    body();
  } else {
    with_team(body);
  }
}

}  // namespace voxops::cpu
