#pragma once

// gather_product for Hopper, with the work of a block divided among its warps. A few *loaders* read
// the table and fill a ring of stages, and the other warps multiply and write the results. A step
// is so short that one warp which did both would be bound by the latency of its own instructions.
//
// A block keeps its columns, and takes one tile of rows after another until none is left. The
// loaders thus fetch the next tile while the last one is written. Which block computes a tile
// varies from run to run, and has no effect on its sums.

#include "convolution/tile_loader.cuh"
#include "convolution/tile_multiplier.cuh"

namespace voxops::cuda {

/// The multipliers come first in a block.
template <class Math>
constexpr int kPersistentThreads = Math::kThreads + StageRing<Math>::kLoaderThreads;

/// All threads start with equally many registers. Where those are few beside the sums, the loaders
/// hand on what they can spare. Only a whole warpgroup can do that.
template <class Math>
class RegisterShares {
  static constexpr int kThreads = kPersistentThreads<Math>;
  static constexpr int kAtFirst = (64 << 10) / (kThreads * Math::kBlocks) / 8 * 8;
  static constexpr int kOfLoader = 48;
  static constexpr int kOfMultiplier =
      (kAtFirst * kThreads - kOfLoader * StageRing<Math>::kLoaderThreads) / Math::kThreads / 8 * 8;
  static constexpr bool kMove =
      StageRing<Math>::kLoaders == 4 && kAtFirst < Math::kColumns / 2 + 48;

 public:
  __device__ static void give() {
    if constexpr (kMove) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kOfLoader));
    }
  }

  __device__ static void take() {
    if constexpr (kMove) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kOfMultiplier));
    }
  }
};

template <class Math>
__global__ __launch_bounds__(kPersistentThreads<Math>, Math::kBlocks) void persistent_product(
    const __grid_constant__ TiledProduct product) {
  if constexpr (Math::kAvailable) {
    // Block 0 stays even with no rows, so that this kernel cannot end before the one before it.
    const int live_rows = product.live_rows();
    if (blockIdx.x > 0 && first_tile_of_block(product) * Math::kRows >= live_rows) {
      return;
    }
    auto& ring = *reinterpret_cast<StageRing<Math>*>(dynamic_shared_memory());
    ring.set_up();
    // The shuffle tells the compiler that all lanes have the same value.
    if (const int warp = __shfl_sync(kFullWarp, warp_id(), 0); warp >= Math::kThreads / kWarpSize) {
      RegisterShares<Math>::give();
      TileLoader<Math>(product, ring, warp % StageRing<Math>::kLoaders).run(live_rows);
    } else {
      RegisterShares<Math>::take();
      TileMultiplier<Math>(product, ring).run(live_rows);
    }
  } else {
    __trap();
  }
}

template <class Math>
constexpr WeightTile kInterleavedTile{
    .columns = Math::kColumns, .depth = Math::kDepth, .layout = Math::kRight, .interleaved = true};

/// The product must be a sparse one whose output moves in packs.
template <class Math>
void launch_persistent(Context& context, const GatherProduct& product) {
  using Ring = StageRing<Math>;
  const TiledProduct tiled = tiled_product<Math>(context, product, kInterleavedTile<Math>);
  const int at_once = std::max(Math::kBlocks * processor_count(context) / tiled.weight_tiles(), 1);
  launch_blocks<persistent_product<Math>>(
      context, "persistent_product",
      {.blocks =
           int64_t{std::min(ceil_div(product.rows, Math::kRows), at_once)} * tiled.weight_tiles(),
       .threads = kPersistentThreads<Math>,
       .shared_bytes = Ring::bytes_for(product.weight.volume),
       .shared_bytes_limit = sizeof(Ring),
       .prefers_shared_memory = true,
       .overlaps = product.may_overlap()},
      tiled);
}

}  // namespace voxops::cuda
