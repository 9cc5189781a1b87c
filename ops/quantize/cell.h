#pragma once

// Free of torch, so that device code can share the formula.

#include <cstdint>
#include <limits>

namespace voxops {

/// Sets `cell` to floor(position / size). Returns false if that is not finite or does not fit.
template <class Coord, class Real>
constexpr bool floor_to_cell(Real position, Real size, Coord& cell) {
  constexpr auto kLowest = static_cast<Real>(std::numeric_limits<Coord>::min());
  const Real quotient = position / size;
  const bool fits = (quotient >= kLowest) & (quotient < -kLowest);
  const Real safe = fits ? quotient : Real{0};
  const auto truncated = static_cast<Coord>(safe);
  cell = truncated - static_cast<Coord>(static_cast<Real>(truncated) > safe);
  return fits;
}

}  // namespace voxops
