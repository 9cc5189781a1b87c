#pragma once

#include <array>
#include <cstdint>

#include "support/simd.h"

namespace voxops::cpu {

inline constexpr int kBlockRows = 6;

/// kBlockRows x kColumns sums that stay in registers while a product is added to them.
template <class Real, int kVectorBytes, int kVectors>
struct Microkernel {
  static constexpr int kLanes = kVectorBytes / sizeof(Real);
  static constexpr int kColumns = kVectors * kLanes;

  /// sums[i][j] += left(i, d) * right[d * pitch + j], for each d below `depth` in turn.
  template <class Left>
  static void add_product(const std::array<Real*, kBlockRows>& sums, const Left& left,
                          const Real* right, int64_t pitch, int64_t depth) {
    using Vector [[gnu::vector_size(kVectorBytes), gnu::aligned(alignof(Real)), gnu::may_alias]] =
        Real;
    Vector block[kBlockRows][kVectors];
#pragma GCC unroll 24
    for (int i = 0; i < kBlockRows * kVectors; ++i) {
      block[i / kVectors][i % kVectors] =
          reinterpret_cast<const Vector*>(sums[i / kVectors])[i % kVectors];
    }
#pragma GCC unroll 4
    for (int64_t d = 0; d < depth; ++d, right += pitch) {
#pragma GCC unroll 24
      for (int i = 0; i < kBlockRows * kVectors; ++i) {
        block[i / kVectors][i % kVectors] +=
            left(i / kVectors, d) * reinterpret_cast<const Vector*>(right)[i % kVectors];
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kBlockRows * kVectors; ++i) {
      reinterpret_cast<Vector*>(sums[i / kVectors])[i % kVectors] =
          block[i / kVectors][i % kVectors];
    }
  }
};

/// Calls `body` with the Microkernel for this processor and so many outputs, and compiles it for
/// that instruction set.
template <class Real, class Body>
void with_microkernel([[maybe_unused]] int64_t outputs, const Body& body) {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::avx512) {
    using Wide = Microkernel<Real, 64, 4>;
    if ((outputs - 1) % Wide::kColumns >= Wide::kColumns / 2) {
      return run_avx512([&] { body(Wide{}); });
    }
    return run_avx512([&] { body(Microkernel<Real, 64, 2>{}); });
  }
  if (instruction_set() == InstructionSet::avx2) {
    return run_avx2([&] { body(Microkernel<Real, 32, 2>{}); });
  }
#endif
  body(Microkernel<Real, 16, 2>{});
}

/// The columns of the Microkernel that with_microkernel() picks for so many outputs.
template <class Real>
int panel_width(int64_t outputs) {
  int width = 0;
  with_microkernel<Real>(outputs, [&]<class Kernel>(Kernel) { width = Kernel::kColumns; });
  return width;
}

inline int64_t round_up(int64_t value, int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace voxops::cpu
