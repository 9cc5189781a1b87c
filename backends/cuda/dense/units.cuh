#pragma once

// Values are only moved, so the kernels see them as units of a size, and not of a type.

#include <bit>
#include <tuple>

#include "dense/dense.h"

namespace voxops::cuda {

/// The unit of 1, 2, 4, 8 or 16 bytes.
template <size_t kBytes>
using UnitOf = std::tuple_element_t<std::countr_zero(kBytes),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;

/// Calls `body` with a value of UnitOf<bytes>.
template <class Body>
void with_unit(int64_t bytes, const Body& body) {
  switch (bytes) {
    case 1:
      return body(UnitOf<1>{});
    case 2:
      return body(UnitOf<2>{});
    case 4:
      return body(UnitOf<4>{});
    case 8:
      return body(UnitOf<8>{});
    default:
      return body(UnitOf<16>{});
  }
}

/// The features as [rows, width] and the dense tensor as [cells / plane, width, plane], in units
/// that move in one instruction. With channels last, `plane` is 1.
template <class Unit>
struct UnitViews {
  Unit* features;
  Unit* dense;
  int64_t width;
  int64_t plane;

  explicit UnitViews(const DenseRows& arguments)
      : features(static_cast<Unit*>(arguments.features)),
        dense(static_cast<Unit*>(arguments.dense)),
        width(arguments.channels * arguments.value_bytes / int64_t{sizeof(Unit)}),
        plane(arguments.grid.channels_first ? arguments.grid.plane() : 1) {}

  __device__ Unit* in_row(int64_t row, int64_t column) const {
    return features + row * width + column;
  }

  __device__ Unit* in_cell(int64_t cell, int64_t column) const {
    const int64_t outer = plane == 1 ? cell : cell / plane;
    return dense + (outer * width + column) * plane + (cell - outer * plane);
  }

  /// Copies one unit between a row and its cell, which is -1 for a row outside the grid.
  __device__ void move(Towards towards, int64_t row, int64_t cell, int64_t column) const {
    if (towards == Towards::rows) {
      *in_row(row, column) = cell >= 0 ? *in_cell(cell, column) : Unit{};
    } else if (cell >= 0) {
      *in_cell(cell, column) = *in_row(row, column);
    }
  }
};

}  // namespace voxops::cuda
