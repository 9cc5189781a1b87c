#pragma once

// Free of torch, so that device code can share it: backends that do, get the same bits.

#include <algorithm>
#include <cstdint>

namespace voxops {

/// Whether `value` replaces an earlier maximum. The first NaN wins, and so does the first of a tie.
template <class Real>
constexpr bool beats(Real value, Real maximum) {
  return !(value <= maximum) & (maximum == maximum);  // NOLINT(misc-redundant-expression)
}

/// The order in which a voxel's points are combined, so that a crowded voxel is shared out among
/// threads while its result depends on none of them.
///
/// The sorted points are cut into aligned windows, and the windows into aligned blocks. A window or
/// block that lies inside one voxel is reduced beforehand, to a partial result; the others get an
/// empty one. Partials are numbered windows first, then blocks.
class ReductionTree {
 public:
  static constexpr int kWindowsPerBlock = 64;

  /// Wide features get longer windows, which keeps the partials below 25 bytes a point.
  /// Without `crowded` there are no windows, and each voxel is simply added up in order.
  constexpr ReductionTree(int64_t points, int64_t channels, bool crowded)
      : window_(crowded ? static_cast<int>(std::clamp<int64_t>(channels / 2, 64, 1 << 19))
                        : INT32_MAX),
        windows_(static_cast<int>(points / window_)) {}

  constexpr int window() const { return window_; }
  constexpr int windows() const { return windows_; }
  /// Counting a last one that is not full, and has no partial.
  constexpr int blocks() const { return (windows_ + kWindowsPerBlock - 1) / kWindowsPerBlock; }
  constexpr int partials() const { return windows_ + windows_ / kWindowsPerBlock; }
  constexpr int partial_of_block(int block) const { return windows_ + block; }

  /// Covers the sorted positions [begin, end) from left to right, with calls of `add_points` and
  /// `add_partials` on half-open ranges.
  template <class AddPoints, class AddPartials>
  constexpr void cover(int begin, int end, AddPoints add_points, AddPartials add_partials) const {
    if (end - begin >= window_) [[unlikely]] {
      const int first = (begin + window_ - 1) / window_;
      const int last = end / window_;
      add_points(begin, first * window_);
      const int first_block = (first + kWindowsPerBlock - 1) / kWindowsPerBlock;
      const int last_block = last / kWindowsPerBlock;
      if (first_block < last_block) {
        add_partials(first, first_block * kWindowsPerBlock);
        add_partials(partial_of_block(first_block), partial_of_block(last_block));
        add_partials(last_block * kWindowsPerBlock, last);
      } else {
        add_partials(first, last);
      }
      begin = last * window_;
    }
    add_points(begin, end);
  }

 private:
  int window_;
  int windows_;
};

/// A grouping's tables (see grouping_impl.h), read so that no entry leads out of bounds.
struct GroupingView {
  const int32_t* point_to_voxel;
  const int32_t* order;
  const int32_t* offsets;
  int points;
  int voxels;

  constexpr bool is_point(int row) const {
    return static_cast<uint32_t>(row) < static_cast<uint32_t>(points);
  }

  constexpr int start_of(int voxel) const {
    const int offset = offsets[voxel];
    return offset < 0 ? 0 : offset > points ? points : offset;
  }

  /// Whether the sorted positions [begin, end) belong to one voxel.
  constexpr bool in_one_voxel(int64_t begin, int64_t end) const {
    if (!is_point(order[begin]) || !is_point(order[end - 1])) {
      return true;  // Reducing a doubtful window is harmless; skipping it might not be.
    }
    const int voxel = point_to_voxel[order[begin]];
    return voxel >= 0 && voxel == point_to_voxel[order[end - 1]];
  }
};

}  // namespace voxops
