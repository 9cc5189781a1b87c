#pragma once

// Reduces the terms of each group in the order of a ReductionTree.

#include "support/accumulator.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {

/// A thread reduces one pack of channels of a group, a window or a block of the tree.
///
/// `Terms` says what is reduced. Its type `Running` is an Accumulator, its type `Values` is a pack
/// in memory, and its add() gives an accumulator the terms at some sorted positions.
template <class Terms>
struct TreeReducer {
  using Running = typename Terms::Running;
  using PartialValues = decltype(Running::values);
  using PartialWinners = decltype(Running::winners);

  /// The windows' kernel divides the packs among its blocks, in slices of 64 bytes.
  static constexpr int kSlicePacks = 64 / sizeof(typename Terms::Values);

  Terms terms;
  int64_t packs;  ///< per row
  GroupingView groups;
  ReductionTree tree;
  PartialValues* partial_values;
  PartialWinners* partial_winners;

  static TreeReducer make(Context& context, const Terms& terms, const GroupingView& groups,
                          int64_t channels, bool crowded) {
    const ReductionTree tree(groups.points, channels, crowded);
    const int64_t packs = channels / Running::kWidth;
    const int64_t partials = tree.partials() * packs;
    const auto [values, winners] = context.scratch<PartialValues, PartialWinners>(
        partials, Running::kHasWinners ? partials : 0);
    return {.terms = terms,
            .packs = packs,
            .groups = groups,
            .tree = tree,
            .partial_values = values,
            .partial_winners = winners};
  }

  /// The reduction of the sorted positions [begin, end) of one group, once the partials are filled.
  __device__ Running reduced(int64_t pack, int begin, int end) const {
    Running running;
    tree.cover(
        begin, end, [&](int from, int to) { terms.add(running, *this, pack, from, to); },
        [&](int from, int to) { add_partials(running, pack, from, to); });
    return running;
  }

  /// A thread block fills the partials of one block of the tree, for `width` packs from
  /// `first_pack` on. Only a window or a block that lies wholly inside one group is reduced, and an
  /// ordinary scan has no voxel so crowded.
  __device__ void reduce_block(int block, int64_t first_pack, int64_t width) const {
    constexpr int kFan = ReductionTree::kWindowsPerBlock;
    const int64_t length = tree.window();
    const int first = block * kFan;
    const int windows = min(kFan, tree.windows() - first);
    for (int64_t item = threadIdx.x; item < windows * width; item += blockDim.x) {
      const int window = first + item / width;
      const int64_t pack = first_pack + item % width;
      Running running;
      if (groups.in_one_voxel(window * length, (window + 1) * length)) {
        terms.add(running, *this, pack, window * length, (window + 1) * length);
      }
      store_partial(running, pack, window);
    }
    __syncthreads();
    for (int64_t item = threadIdx.x; windows == kFan && item < width; item += blockDim.x) {
      Running running;
      if (groups.in_one_voxel(first * length, (first + kFan) * length)) {
        add_partials(running, first_pack + item, first, first + kFan);
      }
      store_partial(running, first_pack + item, tree.partial_of_block(block));
    }
  }

  constexpr int64_t slices() const { return ceil_div(packs, kSlicePacks); }

 private:
  __device__ void add_partials(Running& running, int64_t pack, int begin, int end) const {
#pragma unroll 2
    for (int partial = begin; partial < end; ++partial) {
      const int64_t place = partial * packs + pack;
      const PartialValues values = partial_values[place];
      const auto sources = Running::kHasWinners ? partial_winners[place] : PartialWinners{};
#pragma unroll
      for (int lane = 0; lane < Running::kWidth; ++lane) {
        running.add(lane, values.lane[lane], sources.lane[lane]);
      }
    }
  }

  __device__ void store_partial(const Running& running, int64_t pack, int partial) const {
    partial_values[partial * packs + pack] = running.values;
    if constexpr (Running::kHasWinners) {
      partial_winners[partial * packs + pack] = running.winners;
    }
  }
};

/// Few threads have a window to reduce, so they may have the registers for many loads in flight.
template <class Reducer>
__global__ __launch_bounds__(kBlockThreads, 2) void reduce_crowded_windows(Reducer reducer) {
  const auto slices = static_cast<unsigned>(reducer.slices());
  const int64_t first_pack = int64_t{blockIdx.x % slices} * Reducer::kSlicePacks;
  const int64_t width = min(int64_t{Reducer::kSlicePacks}, reducer.packs - first_pack);
  reducer.reduce_block(blockIdx.x / slices, first_pack, width);
}

/// Fills the partials. A kernel that calls TreeReducer::reduced() may follow.
template <class Reducer>
void launch_crowded_windows(const Context& context, const Reducer& reducer) {
  launch_blocks<reduce_crowded_windows<Reducer>>(
      context, "reduce_crowded_windows", {.blocks = reducer.tree.blocks() * reducer.slices()},
      reducer);
}

}  // namespace voxops::cuda
