#pragma once

#include <utility>

#include "convolution/stage_ring.cuh"

namespace voxops::cuda {

/// One of the threads of persistent_product that multiply the stages and write the results.
template <class Math>
class TileMultiplier {
  using T = typename Math::Element;
  using Ring = StageRing<Math>;
  static constexpr int kLanes = Math::kChunkElements;

 public:
  __device__ TileMultiplier(const TiledProduct& product, Ring& ring)
      : product_(product), ring_(ring) {}

  __device__ void run(int live_rows) const {
    const int first_column =
        weight_tile_of_block(product_) % product_.column_tiles * Math::kColumns;
    const int first_channel =
        weight_tile_of_block(product_) / product_.column_tiles * product_.weight.outputs +
        first_column;
    const int columns = product_.weight.outputs - first_column;
    wait_for_overlapped_kernel();
    ring_.affines.load(product_.output, first_channel, columns, Math::kThreads);
    asm volatile("bar.sync 2, %0;" ::"n"(Math::kThreads) : "memory");  // The loaders take no part.

    typename Ring::Slot slot;
    const auto await = [&] {
      ring_.filled(slot.stage).wait(slot.lap);
      return ring_.steps[slot.stage];
    };
    // Every thread arrives. One for each warp would be no faster, and compute-sanitizer could not
    // see that it stands for the others' reads of the step.
    const auto release = [&](int stage) {
      if (stage >= 0) {
        ring_.emptied(stage).arrive();
      }
    };
    // The outer loop takes the tiles, and the inner one their steps.
    for (auto step = await(); step.first_row >= 0; step = await()) {
      Math math;
      int in_use = -1;  // With a lag, this stage is still being read.
#pragma unroll 1
      for (;; step = await()) {
        math.publish_copies();
        math.multiply(ring_.stages[slot.stage], step.bands);
        math.end_step();
        release(Math::kLag == 0 ? slot.stage : std::exchange(in_use, slot.stage));
        slot.advance();
        if ((step.bands & Ring::kEndsTile) != 0) {
          break;
        }
      }
      int rows[Math::kOwnRows];
#pragma unroll
      for (int own = 0; own < Math::kOwnRows; ++own) {
        rows[own] = product_.row_at(step.first_row + Math::own_row(own), live_rows);
      }
      math.drain();
      release(in_use);
#pragma unroll
      for (int own = 0; own < Math::kOwnRows; ++own) {
        write_row(math, own, rows[own], first_channel, rows[own] >= 0 ? columns : 0);
      }
    }
  }

 private:
  /// Writes this thread's packs of one of its rows, as far as they lie below `columns`.
  __device__ void write_row(const Math& math, int own, int row, int first_channel,
                            int columns) const {
    constexpr int kBatch = Math::kOwnPacks % 3 == 0 ? 3 : std::min(Math::kOwnPacks, 4);
    const Output& output = product_.output;
    const int64_t start = int64_t{row} * (output.channels + output.gap) + first_channel;
#pragma unroll
    for (int first = 0; first < Math::kOwnPacks; first += kBatch) {
      PackWords<T, kLanes> residuals[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (const int column = Math::own_column(first + i); column < columns) {
          residuals[i] = load_residual<T, kLanes>(output, row, start + column);
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (const int column = Math::own_column(first + i); column < columns) {
          const auto sums = ring_.affines.applied_to(math.own_sums(own, first + i), column);
          store_pack<T>(output, start + column, sums, residuals[i]);
        }
      }
    }
  }

  const TiledProduct& product_;
  Ring& ring_;
};

}  // namespace voxops::cuda
