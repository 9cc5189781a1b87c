#pragma once

// Free of torch, so that device code can share it.

#include <cstdint>

#include "voxops/ops/segments/segment_views.h"

namespace voxops {

/// The sizes and rows of a gather, in the words of gather_impl.h.
struct GatherView {
  Indices rows;  ///< [samples, results, terms]
  int samples;
  int points;
  int results;
  int terms;
  int64_t channels;
  bool channels_first;

  constexpr int uses() const { return samples * results * terms; }

  /// The point of its sample that a use reads, or -1 for a gap.
  constexpr int point_of(int use) const { return rows.below(points, use); }

  /// The same for several. The test of the rows' type comes first, so that their loads overlap.
  template <int kCount>
  constexpr void points_of(const int (&some_uses)[kCount], int (&found)[kCount]) const {
    const auto find_all = [&](bool is_int64) {
      for (int i = 0; i < kCount; ++i) {
        found[i] = Indices{.data = rows.data, .is_int64 = is_int64}.below(points, some_uses[i]);
      }
    };
    if (rows.is_int64) {
      find_all(true);
    } else {
      find_all(false);
    }
  }
};

}  // namespace voxops
