#pragma once

// How the threads of a batch norm's team share a matrix, and add up their sums for each channel.

#include "normalization/batch_norm.h"
#include "support/dtypes.cuh"
#include "support/team.cuh"

namespace voxops::cuda {

/// The order of a pass over the rows. A pass backwards after one forwards starts with the rows that
/// are still in cache.
enum class Sweep : std::uint8_t { forwards, backwards };

/// A thread's part of a matrix: one pack of channels, in every so many rows. The channels are cut
/// into strips of up to kTeamThreads packs. A block's threads form `height` lines of `width`, and
/// in each step a line takes one row of the strip.
template <class T, int kLanes>
struct Column {
  using Values = Pack<T, kLanes>;

  int rows;
  int packs;
  int first_pack;  ///< of the strip
  int width = min(packs - first_pack, kTeamThreads);
  int height = kTeamThreads / width;
  int pack = first_pack + threadIdx.x % width;
  int count = threadIdx.x / width < height ? rows_of(threadIdx.x / width) : 0;  ///< of steps

  /// Calls body(column) for each strip.
  template <class Body>
  __device__ static void for_each(const Normalization& norm, const Body& body) {
    for (int first = 0; first < norm.channels / kLanes; first += kTeamThreads) {
      body(Column{.rows = norm.rows, .packs = norm.channels / kLanes, .first_pack = first});
    }
  }

  /// How many rows the threads on a line of this block have.
  __device__ int rows_of(int line) const {
    return ceil_div<int>(max(rows - static_cast<int>(blockIdx.x) * height - line, 0),
                         gridDim.x * height);
  }

  __device__ int channel(int lane) const { return pack * kLanes + lane; }

  /// The number, within the matrix, of the pack that this thread takes in `step`.
  __device__ int64_t place(int step) const {
    return int64_t{(step * gridDim.x + blockIdx.x) * height + threadIdx.x / width} * packs + pack;
  }

  __device__ static Values load(const void* matrix, int64_t place) {
    return static_cast<const Values*>(matrix)[place];
  }

  /// Calls use(place, read(place)) for each of the thread's packs, with a batch of reads in flight.
  /// `kWideBatch` is as many reads of 16-byte packs as the pass has registers for. Single values
  /// always leave room for eight.
  template <int kWideBatch = 4, class Read, class Use>
  __device__ void visit(Sweep sweep, const Read& read, const Use& use) const {
    constexpr int kBatch = kLanes > 1 ? kWideBatch : 8;
    const auto at = [&](int step) {
      return place(sweep == Sweep::backwards ? count - 1 - step : step);
    };
    for (int first = 0; first < count; first += kBatch) {
      decltype(read(0)) loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        loaded[i] = read(at(min(first + i, count - 1)));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < count) {
          use(at(first + i), loaded[i]);
        }
      }
    }
  }

  /// Adds the threads' records, and writes this block's totals to sums[channel][block].
  /// widen(record, its number of rows) turns a record into a Total. Called by the whole block.
  template <class Record, class Total, class Widen>
  __device__ void sum_over_block(const Record (&mine)[kLanes], Total* sums,
                                 const Widen& widen) const {
    constexpr int kMaxCrew = 16;
    __shared__ Record records[kTeamThreads * kLanes];
    __shared__ int counts[kTeamThreads];
    __shared__ Total of_member[kTeamThreads];
    __syncthreads();
    counts[threadIdx.x] = count;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      records[threadIdx.x * kLanes + lane] = mine[lane];
    }
    // Few channels leave many lines, so each channel has a crew of threads that take turns at them.
    const int channels = width * kLanes;
    for (int first = 0; first < channels; first += kTeamThreads) {
      const int crews = min(channels - first, kTeamThreads);
      const int members = min(kTeamThreads / crews, kMaxCrew);
      const int channel = first + threadIdx.x % crews;
      const int member = threadIdx.x / crews;
      __syncthreads();
      Total sum{};
#pragma unroll 4
      for (int line = member; member < members && line < height; line += members) {
        sum = sum + widen(records[line * channels + channel], counts[line * width]);
      }
      of_member[threadIdx.x] = sum;
      __syncthreads();
      if (member == 0) {
#pragma unroll 4
        for (int other = 1; other < members; ++other) {
          sum = sum + of_member[other * crews + threadIdx.x];
        }
        sums[int64_t{first_pack * kLanes + channel} * gridDim.x + blockIdx.x] = sum;
      }
    }
  }
};

/// Adds the blocks' sums[channel][block], and calls finish(channel, total) once for each channel.
/// Called by the whole grid; it begins and ends with a grid barrier.
template <class Total, class Finish>
__device__ void sum_over_grid(int channels, const Total* sums, const Finish& finish) {
  grid_barrier();
  for (int channel = warp_id() * gridDim.x + blockIdx.x; channel < channels;
       channel += kTeamWarps * gridDim.x) {
    Total total{};
#pragma unroll
    for (int first = 0; first < kMaxTeamBlocks; first += kWarpSize) {
      const unsigned block = first + lane_id();
      total = total + (block < gridDim.x ? sums[int64_t{channel} * gridDim.x + block] : Total{});
    }
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total = total + total.shuffled_down(distance);
    }
    if (lane_id() == 0) {
      finish(channel, total);
    }
  }
  grid_barrier();
}

}  // namespace voxops::cuda
