#pragma once

// What the loaders and the multipliers of persistent_product share.

#include "convolution/barrier.cuh"
#include "convolution/tile_affines.cuh"
#include "convolution/tiled_product.cuh"

namespace voxops::cuda {

/// A block's shared memory. A stage is *filled* once its copies have landed, and *emptied* once all
/// multipliers have read it.
template <class Math>
struct StageRing {
  /// Two blocks of the largest square tile have no registers to spare for four loaders.
  static constexpr int kLoaders = Math::kRows == 128 && Math::kColumns == 128 ? 2 : 4;
  static constexpr int kLoaderThreads = kLoaders * kWarpSize;

  /// The table is read in rounds of one offset for each lane.
  static constexpr int kRoundOffsets = kWarpSize;

  /// What the loaders tell the multipliers about a stage.
  struct alignas(8) Step {
    int first_row;   ///< of the tile in the order, or negative once the block has no more tiles
    unsigned bands;  ///< as multiply() takes them, and kEndsTile
  };
  static constexpr unsigned kEndsTile = 1U << 31;

  /// A place in the ring.
  struct Slot {
    unsigned stage = 0;
    unsigned lap = 0;  ///< its parity

    __device__ void advance() {
      if (++stage == Math::kStages) {
        stage = 0;
        lap ^= 1;
      }
    }
  };

  char stages[Math::kStages][Math::kStageBytes];
  TileAffines<typename Math::Element, Math::kColumns> affines;
  /// For each loader, a bit for each offset of the round at which one of its rows has a source.
  Pack<unsigned, kLoaders> offsets;
  uint64_t filled_words[Math::kStages];
  uint64_t emptied_words[Math::kStages];
  Step steps[Math::kStages];
  int next_tile;
  /// This round's entries of the table, as [offset][loader][line][pass]. It comes last, so that a
  /// launch with fewer offsets than a round can leave out the unused end.
  alignas(16) int32_t sources[kRoundOffsets][Math::kRows + 4];

  static constexpr int bytes_for(int volume) {
    return sizeof(StageRing) - std::max(kRoundOffsets - volume, 0) * sizeof(sources[0]);
  }

  __device__ Barrier filled(int stage) { return Barrier(filled_words + stage); }
  __device__ Barrier emptied(int stage) { return Barrier(emptied_words + stage); }

  /// The whole block calls it first.
  __device__ void set_up() {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < Math::kStages; ++stage) {
        filled(stage).set_up(kLoaderThreads + 1);  // The last arrival brings the weight.
        emptied(stage).set_up(Math::kThreads);
      }
      Barrier::publish();
    }
    __syncthreads();
  }
};

/// The block's tile of columns, counted through all groups.
__device__ inline int weight_tile_of_block(const TiledProduct& product) {
  return blockIdx.x % product.weight_tiles();
}

/// The block's first tile of rows. It claims the later ones.
__device__ inline int first_tile_of_block(const TiledProduct& product) {
  return blockIdx.x / product.weight_tiles();
}

}  // namespace voxops::cuda
