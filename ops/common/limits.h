#pragma once

#include <cstdint>

namespace voxops {

/// The most points or voxels in one call. Row numbers, and twice them, fit in 32 bits.
inline constexpr int64_t kMaxRows = int64_t{1} << 30;

/// The most channels into or out of a convolution.
inline constexpr int64_t kMaxChannels = int64_t{1} << 20;

/// The most coordinate columns that are quantized from floats or sorted.
inline constexpr int kMaxColumns = 64;

}  // namespace voxops
