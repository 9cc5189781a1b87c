#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace voxops::cpu {

/// A row with a squared distance, ordered by that and then by the row.
template <class Real>
struct RankedRow {
  Real score;
  int32_t row;

  /// It has no branches, so that loops over it become vector code. A NaN is before nothing.
  bool operator<(const RankedRow& other) const {
    return (score < other.score) | ((score == other.score) & (row < other.row));
  }
};

/// A signed integer that orders distances as they are ordered, with any negative one below them.
/// Compilers vectorise the minimum or maximum of a loop over integers, but not over floats.
template <class Real>
auto ordered_bits(Real distance) {
  return std::bit_cast<std::conditional_t<sizeof(Real) == 8, int64_t, int32_t>>(distance);
}

}  // namespace voxops::cpu
