#pragma once

// The weight's gradient as a matrix product whose depth runs along the pairs of an offset. Both
// operands are gathered, and no row is wasted.

#include "convolution/dealt_steps.cuh"
#include "convolution/partials.h"
#include "convolution/tile.cuh"

namespace voxops::cuda {

/// Reads through the read-only cache, which __ldg() offers only for built-in types.
__device__ inline Pair read_pair(const Pair* pair) {
  const int2 words = __ldg(reinterpret_cast<const int2*>(pair));
  return {.source = words.x, .target = words.y};
}

/// A thread's part in gathering one operand: the same chunk of each panel of a row.
template <class Operand, class T>
class PanelGather {
 public:
  __device__ PanelGather(const GroupedRows& rows, int group, int first_channel)
      : count_(rows.count), row_bytes_(rows.pitch() * sizeof(T)) {
    const int channel = first_channel + chunk() * (kChunkBytes / sizeof(T));
    first_ = static_cast<const char*>(rows.data) + (group * rows.group_pitch + channel) * sizeof(T);
    bytes_left_ = (rows.group_pitch - channel) * static_cast<int>(sizeof(T));
  }

  __device__ bool has(int source) const { return static_cast<unsigned>(source) < count_; }

  __device__ void copy(char* tile, int row, int source, bool present) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      const int skipped = panel * Operand::kPanelWidth;
      copy_chunk(tile + Operand::at(row, chunk()) + panel * Operand::kPanelBytes,
                 first_ + uint64_t{static_cast<uint32_t>(source)} * row_bytes_ + skipped,
                 present && skipped < bytes_left_);
    }
  }

 private:
  __device__ static unsigned chunk() { return threadIdx.x % Operand::kPanelChunks; }

  const char* first_;
  unsigned count_;
  uint32_t row_bytes_;
  int bytes_left_;
};

/// A block computes one tile of the partials of one share.
template <class Math>
__device__ void multiply_share(const WeightGradient& gradient, const Partials& partials) {
  using T = typename Math::Element;
  using Left = typename Math::Left;
  constexpr int kRowsPerPass = Math::kThreads / Left::kPanelChunks;
  constexpr int kPasses = Math::kDepth / kRowsPerPass;
  static_assert(Left::kPanelChunks == Math::Right::kPanelChunks &&
                Math::kDepth % kRowsPerPass == 0);

  // Blocks are numbered as [share][group][tile of rows][tile of columns].
  const unsigned tiles_across = partials.columns / Math::kColumns;
  const unsigned tiles_down = partials.rows / Math::kRows;
  const unsigned groups = partials.groups;
  const int first_column = blockIdx.x % tiles_across * Math::kColumns;
  const int first_row = blockIdx.x / tiles_across % tiles_down * Math::kRows;
  const int group = blockIdx.x / tiles_across / tiles_down % groups;
  const int share = blockIdx.x / tiles_across / tiles_down / groups;
  const PanelGather<Left, T> features(gradient.features, group, first_row);
  const PanelGather<typename Math::Right, T> grad(gradient.grad, group, first_column);
  const int my_row = threadIdx.x / Left::kPanelChunks;

  gradient.pairs.for_each_of_share(share, [&](const PairList::Segment& segment) {
    // A step's pairs are read one step early, so that its copies need not wait for them.
    DealtSteps<Math::kDepth> steps(gradient.pairs, share, segment);
    const int count = steps.remaining();
    Pair pairs[kPasses];
    const auto read_pairs = [&] {
      constexpr Pair kGap{.source = -1, .target = -1};
      const int64_t first = steps.next() + my_row;
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const int64_t place = first + pass * kRowsPerPass;
        pairs[pass] = steps.holds(place) ? read_pair(gradient.pairs.pairs + place) : kGap;
      }
    };
    const auto fetch = [&](int number) {
      char* stage = dynamic_shared_memory() + number * Math::kStageBytes;
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const auto [source, target] = pairs[pass];
        const bool present = features.has(source) && grad.has(target);
        features.copy(stage, my_row + pass * kRowsPerPass, source, present);
        grad.copy(stage + Left::kBytes, my_row + pass * kRowsPerPass, target, present);
      }
      read_pairs();
    };
    read_pairs();
    Math math;
    run_pipeline(math, dynamic_shared_memory(), count, fetch,
                 [](int /*stage*/) { return kAllBands; });
    math.store(static_cast<Real<T>*>(partials.data) + segment.number * partials.size() +
                   first_row * partials.pitch() + group * partials.columns + first_column,
               partials.pitch());
  });
}

template <class Math>
__global__ __launch_bounds__(Math::kThreads, Math::kBlocks) void weight_gradient(
    const __grid_constant__ WeightGradient gradient, const __grid_constant__ Partials partials) {
  if constexpr (Math::kAvailable) {
    multiply_share<Math>(gradient, partials);
  } else {
    __trap();
  }
}

template <class Math>
void launch_tiles(Context& context, WeightGradient gradient) {
  const int down = ceil_div(gradient.features.channels, Math::kRows);
  const int across = ceil_div(gradient.grad.channels, Math::kColumns);
  Partials partials{.data = nullptr,
                    .rows = down * Math::kRows,
                    .groups = gradient.grad.groups,
                    .columns = across * Math::kColumns};
  const int64_t tiles = int64_t{down} * across * partials.groups;
  share_out(context, Math::kBlocks * processor_count(context), tiles, gradient, partials);
  constexpr int kSharedBytes = Math::kStages * Math::kStageBytes;
  launch_blocks<weight_gradient<Math>>(context, "weight_gradient",
                                       {.blocks = tiles * gradient.pairs.shares,
                                        .threads = Math::kThreads,
                                        .shared_bytes = kSharedBytes,
                                        .shared_bytes_limit = kSharedBytes,
                                        .prefers_shared_memory = true},
                                       gradient, partials);
  launch_sum_partials(context, gradient, partials);
}

}  // namespace voxops::cuda
