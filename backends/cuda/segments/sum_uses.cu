#include "scatter/tree_reducer.cuh"
#include "segments/segments.h"
#include "support/divisor.cuh"

namespace voxops::cuda {
namespace {

/// The terms of a TreeReducer that are weighted rows.
template <class T, int kLanes>
struct UseTerms {
  using Running = Accumulator<Real<T>, /*kMax=*/false, kLanes>;
  using Values = Pack<T, kLanes>;

  const Values* rows;
  const Real<T>* weights;  ///< may be null
  Divisor uses_per_row;

  /// A point has a dozen uses or so, unlike a voxel. So every batch has the full length, with the
  /// loads past the end switched off, and the threads of a warp stay in step.
  __device__ void add(Running& running, const TreeReducer<UseTerms>& reducer, int64_t pack,
                      int begin, int end) const {
    constexpr int kBatch = 8;
    const GroupingView& groups = reducer.groups;
#pragma unroll 1
    for (; begin < end; begin += kBatch) {
      int uses[kBatch];
      Real<T> factors[kBatch];
      Values loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        uses[i] = begin + i < end ? groups.order[begin + i] : -1;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const bool exists = groups.is_point(uses[i]);
        factors[i] = exists && weights != nullptr ? weights[uses[i]] : 1;
        loaded[i] = exists ? rows[uses_per_row.divide(uses[i]) * reducer.packs + pack] : Values{};
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        running.add_scaled(factors[i], loaded[i]);
      }
    }
  }
};

/// A warp takes a *patch* of neighbouring groups by neighbouring packs. Its loads then cover two
/// sectors of each row, and its stores a sector of each plane, so it needs no shared memory to turn
/// rows into planes. The next warp takes the next packs of the same groups.
constexpr int kPatchPacks = 4;
constexpr int kPatchGroups = kWarpSize / kPatchPacks;

/// The blocks that are to share a multiprocessor, which tells the compiler how many registers it
/// may use. Left to itself, it saves registers by waiting for each load before it starts the next.
template <class T, int kLanes>
constexpr int kPatchBlocksAtOnce = kLanes > 4 || sizeof(T) > 4 ? 2 : 3;

template <class T, int kLanes>
__global__
__launch_bounds__(kBlockThreads, (kPatchBlocksAtOnce<T, kLanes>)) void sum_uses_to_planes(
    TreeReducer<UseTerms<T, kLanes>> reducer, int64_t patches_across, int plane, T* output) {
  const int64_t patch = int64_t{blockIdx.x} * (kBlockThreads / kWarpSize) + warp_id();
  const auto patch_row = static_cast<int>(patch / patches_across);
  const int group = patch_row * kPatchGroups + lane_id() / kPatchPacks;
  const int64_t pack = (patch - patch_row * patches_across) * kPatchPacks + lane_id() % kPatchPacks;
  if (group >= reducer.groups.voxels || pack >= reducer.packs) {
    return;
  }
  const Pack<T, kLanes> sums =
      reducer.reduced(pack, reducer.groups.start_of(group), reducer.groups.start_of(group + 1))
          .template result<T>(/*divisor=*/1);
  if (plane == 1) {
    reinterpret_cast<Pack<T, kLanes>*>(output)[group * reducer.packs + pack] = sums;
    return;
  }
  T* first = output + (group / plane * reducer.packs + pack) * kLanes * plane + group % plane;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    first[lane * int64_t{plane}] = sums.lane[lane];
  }
}

template <class T, int kLanes>
void sum_uses_of(Context& context, const SumUsesArguments& arguments) {
  using Terms = UseTerms<T, kLanes>;
  const Terms terms{.rows = static_cast<const Pack<T, kLanes>*>(arguments.rows),
                    .weights = static_cast<const Real<T>*>(arguments.weights),
                    .uses_per_row = Divisor(arguments.uses_per_row)};
  const auto reducer = TreeReducer<Terms>::make(context, terms, arguments.groups,
                                                arguments.channels, /*crowded=*/true);
  launch_crowded_windows(context, reducer);
  const int64_t patches_across = ceil_div(reducer.packs, kPatchPacks);
  const int64_t patches = patches_across * ceil_div(arguments.groups.voxels, kPatchGroups);
  launch_blocks<sum_uses_to_planes<T, kLanes>>(
      context, "sum_uses_to_planes", {.blocks = ceil_div(patches, kBlockThreads / kWarpSize)},
      reducer, patches_across, arguments.plane, static_cast<T*>(arguments.output));
}

}  // namespace

void launch_sum_uses(Context& context, const SumUsesArguments& arguments) {
  with_float(arguments.type, [&]<class T>(T) {
    with_lanes<T>(arguments.channels, {arguments.rows, arguments.output},
                  [&]<class Lanes>(Lanes) { sum_uses_of<T, Lanes::value>(context, arguments); });
  });
}

}  // namespace voxops::cuda
