#pragma once

// Which points a box holds, and in which of its cells. Free of torch, so that device code can share
// the formulas: every step is rounded and none is fused, so all backends assign points alike.

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define VOXOPS_BOX_FORMULA __host__ __device__
#else
#define VOXOPS_BOX_FORMULA
#endif

namespace voxops::regions {

template <class Real>
struct Xyz {
  Real x;
  Real y;
  Real z;
};

/// The smallest upright box around some points. It leaves out coordinates that are NaN.
template <class Real>
struct Bounds {
  Xyz<Real> low;
  Xyz<Real> high;

  static constexpr Bounds none() {
    constexpr Real kFar = HUGE_VALF;
    return {.low = {kFar, kFar, kFar}, .high = {-kFar, -kFar, -kFar}};
  }

  constexpr void include(const Bounds& other) {
    low.x = other.low.x < low.x ? other.low.x : low.x;
    low.y = other.low.y < low.y ? other.low.y : low.y;
    low.z = other.low.z < low.z ? other.low.z : low.z;
    high.x = other.high.x > high.x ? other.high.x : high.x;
    high.y = other.high.y > high.y ? other.high.y : high.y;
    high.z = other.high.z > high.z ? other.high.z : high.z;
  }
};

/// A box in the form in which points are tested against it.
template <class Real>
struct BoxFrame {
  Xyz<Real> centre;
  Xyz<Real> half;  ///< of each size
  Real cosine;
  Real sine;

  /// From a row (x, y, z, dx, dy, dz, yaw).
  VOXOPS_BOX_FORMULA static BoxFrame of(const Real* box) {
    const double yaw = box[6];
    // The top and the bottom count as inside, so a flat box needs a height that nothing fits in.
    const Real height = box[5] > 0 ? box[5] : Real{-1};
    return {.centre = {box[0], box[1], box[2]},
            .half = {times(box[3], 0.5), times(box[4], 0.5), times(height, 0.5)},
            .cosine = static_cast<Real>(std::cos(yaw)),
            .sine = static_cast<Real>(std::sin(yaw))};
  }

  /// The sides are outside, and the top and the bottom inside. A NaN anywhere gives false.
  VOXOPS_BOX_FORMULA bool holds(Xyz<Real> point) const {
    const bool in_length = std::abs(along(point.x, point.y)) < half.x;
    const bool in_width = std::abs(across(point.x, point.y)) < half.y;
    const bool in_height = std::abs(point.z - centre.z) <= half.z;
    return in_length & in_width & in_height;
  }

  /// True only if the box holds no point within `bounds`. It needs no margin: rounding keeps each
  /// step of holds() monotonic, so the computed offsets have their extremes at the corners.
  VOXOPS_BOX_FORMULA bool misses(const Bounds<Real>& bounds) const {
    const Xyz<Real>& low = bounds.low;
    const Xyz<Real>& high = bounds.high;
    const bool east = cosine >= 0;
    const bool north = sine >= 0;
    return low.z - centre.z > half.z || high.z - centre.z < -half.z ||
           along(east ? low.x : high.x, north ? low.y : high.y) >= half.x ||
           along(east ? high.x : low.x, north ? high.y : low.y) <= -half.x ||
           across(north ? high.x : low.x, east ? low.y : high.y) >= half.y ||
           across(north ? low.x : high.x, east ? high.y : low.y) <= -half.y;
  }

  /// The cell of a point that the box holds, among `grid` equal cells with z running fastest.
  VOXOPS_BOX_FORMULA int cell_of(Xyz<Real> point, Xyz<int> grid) const {
    const int x = cell_on_axis(along(point.x, point.y), half.x, grid.x);
    const int y = cell_on_axis(across(point.x, point.y), half.y, grid.y);
    const int z = cell_on_axis(point.z - centre.z, half.z, grid.z);
    return (x * grid.y + y) * grid.z + z;
  }

 private:
  /// A product that is never fused with a sum. Host code is compiled with contraction off.
  VOXOPS_BOX_FORMULA static Real times(Real a, Real b) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Real) == sizeof(float)) {
      return __fmul_rn(a, b);
    } else {
      return __dmul_rn(a, b);
    }
#else
    return a * b;
#endif
  }

  VOXOPS_BOX_FORMULA Real along(Real x, Real y) const {
    return times(x - centre.x, cosine) + times(y - centre.y, sine);
  }

  VOXOPS_BOX_FORMULA Real across(Real x, Real y) const {
    return times(y - centre.y, cosine) - times(x - centre.x, sine);
  }

  /// An infinite size makes the quotient NaN, which gives cell 0.
  VOXOPS_BOX_FORMULA static int cell_on_axis(Real offset, Real half_size, int cells) {
    const auto count = static_cast<Real>(cells);
    const Real place = (offset + half_size) / ((half_size + half_size) / count);
    if (place >= count) {
      return cells - 1;
    }
    return place >= 1 ? static_cast<int>(place) : 0;
  }
};

}  // namespace voxops::regions

#undef VOXOPS_BOX_FORMULA
