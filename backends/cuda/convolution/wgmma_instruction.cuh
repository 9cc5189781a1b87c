#pragma once

#include "support/dtypes.cuh"

// Inline assembly wants each register of the sums spelled out. Operands 0 and 1 are the tiles.
// clang-format off
#define VOXOPS_NAMES_64 \
  "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17" \
  ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define VOXOPS_NAMES_96 VOXOPS_NAMES_64 \
  ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define VOXOPS_NAMES_128 VOXOPS_NAMES_96 \
  ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define VOXOPS_NAMES_256 VOXOPS_NAMES_128 \
  ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81" \
  ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97" \
  ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113" \
  ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
// clang-format on

#define VOXOPS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define VOXOPS_16(i) VOXOPS_4(i), VOXOPS_4((i) + 4), VOXOPS_4((i) + 8), VOXOPS_4((i) + 12)
#define VOXOPS_SUMS_64 VOXOPS_16(0), VOXOPS_16(16)
#define VOXOPS_SUMS_96 VOXOPS_SUMS_64, VOXOPS_16(32)
#define VOXOPS_SUMS_128 VOXOPS_SUMS_96, VOXOPS_16(48)
#define VOXOPS_SUMS_256 VOXOPS_SUMS_128, VOXOPS_16(64), VOXOPS_16(80), VOXOPS_16(96), VOXOPS_16(112)

#define VOXOPS_WGMMA(columns, depth, type, transposes)                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k" depth ".f32." type "." type \
               " {" VOXOPS_NAMES_##columns "}, %0, %1, 1, 1, 1" transposes ";"              \
               : "+l"(left), "+l"(right), VOXOPS_SUMS_##columns)

#define VOXOPS_WGMMA_FOR(columns)                                                      \
  template <class T, bool kTransposed>                                                 \
  __device__ void wgmma(float (&sums)[(columns) / 2], uint64_t left, uint64_t right) { \
    constexpr bool kHalf = std::is_same_v<T, __half>;                                  \
    static_assert(sizeof(T) == 2 || !kTransposed);                                     \
    if constexpr (sizeof(T) == 4) {                                                    \
      VOXOPS_WGMMA(columns, "8", "tf32", "");                                          \
    } else if constexpr (kHalf && kTransposed) {                                       \
      VOXOPS_WGMMA(columns, "16", "f16", ", 1, 1");                                    \
    } else if constexpr (kHalf) {                                                      \
      VOXOPS_WGMMA(columns, "16", "f16", ", 0, 0");                                    \
    } else if constexpr (kTransposed) {                                                \
      VOXOPS_WGMMA(columns, "16", "bf16", ", 1, 1");                                   \
    } else {                                                                           \
      VOXOPS_WGMMA(columns, "16", "bf16", ", 0, 0");                                   \
    }                                                                                  \
  }

namespace voxops::cuda {

// wgmma(sums, left, right) starts to add a product of 32 bytes' depth to a warpgroup's 64 rows.
VOXOPS_WGMMA_FOR(64)
VOXOPS_WGMMA_FOR(96)
VOXOPS_WGMMA_FOR(128)
VOXOPS_WGMMA_FOR(256)

}  // namespace voxops::cuda
