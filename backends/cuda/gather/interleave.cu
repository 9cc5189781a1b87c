#include "gather/gather.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// A block moves a tile of 128 bytes' worth of channels by so many rows.
constexpr int kInterleavedRows = 64;

template <class Bits>
constexpr int kInterleavedChannels = 128 / sizeof(Bits);

/// How many tiles cover a sample.
struct InterleaveTiles {
  unsigned along_channels;
  unsigned along_rows;
};

template <class Bits>
__global__ void interleave_planes(InterleaveArguments arguments, InterleaveTiles tiles) {
  constexpr int kChannels = kInterleavedChannels<Bits>;
  constexpr int kSteps = kChannels * kInterleavedRows / kBlockThreads;
  // The padding sends the values of a row to different banks.
  __shared__ Bits tile[kChannels][kInterleavedRows + (sizeof(Bits) == 2 ? 2 : 1)];

  const int64_t channels = arguments.channels;
  const int64_t rows = arguments.rows;
  const int64_t sample = blockIdx.x / tiles.along_channels / tiles.along_rows;
  const int64_t first_channel = int64_t{blockIdx.x % tiles.along_channels} * kChannels;
  const int64_t first_row = blockIdx.x / tiles.along_channels % tiles.along_rows * kInterleavedRows;
  const auto channels_here = static_cast<int>(min(int64_t{kChannels}, channels - first_channel));
  const auto rows_here = static_cast<int>(min(int64_t{kInterleavedRows}, rows - first_row));

  constexpr int kChannelsPerStep = kBlockThreads / kInterleavedRows;
  const int row_read = threadIdx.x % kInterleavedRows;
  const int channel_read = threadIdx.x / kInterleavedRows;
  const Bits* from = in_registers(static_cast<const Bits*>(arguments.planes) +
                                  (sample * channels + first_channel + channel_read) * rows +
                                  first_row + row_read);
  Bits loaded[kSteps] = {};
#pragma unroll
  for (int step = 0; step < kSteps; ++step, from += kChannelsPerStep * rows) {
    if (row_read < rows_here && channel_read + step * kChannelsPerStep < channels_here) {
      // The planes are read only once, so the cache had better keep the output for the next kernel.
      loaded[step] = __ldcs(from);
    }
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    tile[channel_read + step * kChannelsPerStep][row_read] = loaded[step];
  }
  __syncthreads();

  constexpr int kRowsPerStep = kBlockThreads / kChannels;
  const int row = threadIdx.x / kChannels;
  const int channel = threadIdx.x % kChannels;
  Bits* to = in_registers(static_cast<Bits*>(arguments.output) +
                          (sample * rows + first_row + row) * channels + first_channel + channel);
#pragma unroll
  for (int step = 0; step < kSteps; ++step, to += kRowsPerStep * channels) {
    const Bits value = tile[channel][row + step * kRowsPerStep];
    if (row + step * kRowsPerStep < rows_here && channel < channels_here) {
      *to = value;
    }
  }
}

}  // namespace

void launch_interleave_planes(const Context& context, const InterleaveArguments& arguments) {
  with_bits(arguments.type, [&]<class Bits>(Bits) {
    const int64_t along_channels = ceil_div(arguments.channels, kInterleavedChannels<Bits>);
    const int64_t along_rows = ceil_div(arguments.rows, kInterleavedRows);
    launch_blocks<interleave_planes<Bits>>(
        context, "interleave_planes", {.blocks = arguments.samples * along_channels * along_rows},
        arguments,
        InterleaveTiles{.along_channels = static_cast<unsigned>(along_channels),
                        .along_rows = static_cast<unsigned>(along_rows)});
  });
}

}  // namespace voxops::cuda
