#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "voxops/ops/regions/scene_view.h"

namespace voxops::cpu {

/// Consecutive points with each axis in an array of its own, so that a box tests a vector of them
/// at a time. Scans list neighbours together, so most boxes miss a tile's bounds and test nothing.
template <class Real>
class PointTile {
 public:
  static constexpr int kRows = 256;

  static int count_for(int rows) { return (rows + kRows - 1) / kRows; }

  /// Loads tile `number` of the scene.
  void load(const regions::SceneView<Real>& scene, int number) {
    rows_ = RowSpan{number * kRows, (number + 1) * kRows}.within({0, scene.point_rows.rows});
    auto bounds = regions::Bounds<Real>::none();
    for (int lane = 0; lane < rows_.size(); ++lane) {
      const regions::Xyz<Real> point = scene.point(rows_.begin + lane);
      x_[lane] = point.x;
      y_[lane] = point.y;
      z_[lane] = point.z;
      bounds.include({.low = point, .high = point});
    }
    bounds_ = bounds;
  }

  RowSpan rows() const { return rows_; }

  /// Calls body(lane, whether the box holds that point) in a SIMD loop over the tile's share of
  /// `candidates`. Returns false instead if the box is known to hold none.
  template <class Body>
  bool test(const regions::BoxFrame<Real>& box, RowSpan candidates, Body body) const {
    if (box.misses(bounds_)) {
      return false;
    }
    const regions::BoxFrame<Real> frame = box;  // No store can alias a copy.
    const RowSpan shared = rows_.within(candidates);
    const int end = shared.end - rows_.begin;
    for (int lane = shared.begin - rows_.begin; lane < end; ++lane) {
      body(lane, frame.holds({x_[lane], y_[lane], z_[lane]}));
    }
    return true;
  }

  /// Calls visit(row), in order, for the tile's `candidates` that the box holds.
  template <class Visit>
  void for_each_inside(const regions::BoxFrame<Real>& box, RowSpan candidates,
                       const Visit& visit) const {
    static_assert(std::endian::native == std::endian::little, "Flags are read eight at a time.");
    uint8_t flags[kRows] = {};
    if (!test(box, candidates, [&](int lane, bool inside) { flags[lane] = inside; })) {
      return;
    }
    for (int lane = 0; lane < kRows; lane += 8) {
      uint64_t eight = 0;
      std::memcpy(&eight, flags + lane, sizeof(eight));
      for (; eight != 0; eight &= eight - 1) {
        visit(rows_.begin + lane + std::countr_zero(eight) / 8);
      }
    }
  }

 private:
  alignas(64) Real x_[kRows];
  Real y_[kRows];
  Real z_[kRows];
  regions::Bounds<Real> bounds_;
  RowSpan rows_;
};

}  // namespace voxops::cpu
