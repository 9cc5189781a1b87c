#pragma once

#include <cstdint>

namespace voxops {

/// The most points or voxels in one call. Row numbers, and twice them, fit in 32 bits.
inline constexpr int64_t kMaxRows = int64_t{1} << 30;

/// The most channels into or out of a convolution.
inline constexpr int64_t kMaxChannels = int64_t{1} << 20;

/// The most coordinate columns that are quantized from floats or sorted.
inline constexpr int kMaxColumns = 64;

/// The most spatial dimensions of a sparse tensor.
inline constexpr int kMaxDimensions = 15;

/// The most offsets in a kernel.
inline constexpr int64_t kMaxKernelVolume = int64_t{1} << 17;

/// The most rows times offsets in a kernel map.
inline constexpr int64_t kMaxTableEntries = int64_t{1} << 31;

}  // namespace voxops
