#pragma once

// gather_product for Hopper, with the work of a block divided among its warps. A few *loaders* read
// the table and fill a ring of stages, and the other warps multiply and write the results. A step
// is so short that one warp which did both would be bound by the latency of its own instructions.
//
// A block keeps its columns, and takes one tile of rows after another until none is left. The
// loaders thus fetch the next tile while the last one is written. Which block computes a tile
// varies from run to run, and has no effect on its sums.

#include <utility>

#include "convolution/barrier.cuh"
#include "convolution/output.cuh"
#include "convolution/tile_affines.cuh"
#include "convolution/tiled_product.cuh"

namespace voxops::cuda {

template <class Math>
class PersistentBlock {
  using T = typename Math::Element;
  using Left = typename Math::Left;
  using Right = typename Math::Right;
  static constexpr int kRows = Math::kRows;
  static constexpr int kLanes = Math::kChunkElements;

  /// Two blocks of this tile have no registers to spare for four loaders.
  static constexpr int kLoaders = kRows == 128 && Math::kColumns == 128 ? 2 : 4;
  static constexpr int kLoaderThreads = kLoaders * kWarpSize;
  static constexpr int kRowsPerLoader = kRows / kLoaders;
  /// The lanes of a loader copy so many rows at once, and all of its rows in `kPasses` turns.
  static constexpr int kLines = kWarpSize / Left::kPanelChunks;
  static constexpr int kPasses = kRowsPerLoader / kLines;

  /// The table is read in rounds of one offset for each lane.
  static constexpr int kRoundOffsets = kWarpSize;

  /// What the loaders tell the multipliers about a stage.
  struct alignas(8) Step {
    int first_row;   ///< of the tile in the order, or negative once the block has no more tiles
    unsigned bands;  ///< as multiply() takes them, and kEndsTile
  };
  static constexpr unsigned kEndsTile = 1U << 31;

  struct Shared {
    char stages[Math::kStages][Math::kStageBytes];
    TileAffines<T, Math::kColumns> affines;
    /// For each loader, a bit for each offset of the round at which one of its rows has a source.
    Pack<unsigned, kLoaders> offsets;
    uint64_t filled[Math::kStages];
    uint64_t emptied[Math::kStages];
    Step steps[Math::kStages];
    int next_tile;
    /// This round's entries of the table, as [offset][loader][line][pass]. It comes last, so that a
    /// launch with fewer offsets than a round can leave out the unused end.
    alignas(16) int32_t sources[kRoundOffsets][kRows + 4];
  };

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

 public:
  static constexpr int kThreads = Math::kThreads + kLoaderThreads;

  static constexpr int shared_bytes(int volume = kRoundOffsets) {
    return sizeof(Shared) - std::max(kRoundOffsets - volume, 0) * sizeof(Shared::sources[0]);
  }

  __device__ explicit PersistentBlock(const TiledProduct& product)
      : product_(product), shared_(*reinterpret_cast<Shared*>(dynamic_shared_memory())) {}

  __device__ void run() const {
    // Block 0 stays even with no rows, so that this kernel cannot end before the one before it.
    const int live_rows = product_.live_rows();
    if (blockIdx.x > 0 && first_tile() * kRows >= live_rows) {
      return;
    }
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < Math::kStages; ++stage) {
        filled(stage).set_up(kLoaderThreads + 1);
        emptied(stage).set_up(Math::kThreads / kWarpSize);
      }
      Barrier::publish();
    }
    __syncthreads();
    if (const int warp = __shfl_sync(kFullWarp, warp_id(), 0); warp >= Math::kThreads / kWarpSize) {
      if constexpr (kMovesRegisters) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLoaderRegisters));
      }
      load_tiles(warp % kLoaders, live_rows);
    } else {
      if constexpr (kMovesRegisters) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kMultiplierRegisters));
      }
      multiply_tiles(live_rows);
    }
  }

 private:
  // All threads start with equally many registers. Where those are few beside the sums, the loaders
  // hand on what they can spare. Only a whole warpgroup can do that.
  static constexpr int kFirstRegisters = (64 << 10) / (kThreads * Math::kBlocks) / 8 * 8;
  static constexpr int kLoaderRegisters = 48;
  static constexpr int kMultiplierRegisters =
      (kFirstRegisters * kThreads - kLoaderRegisters * kLoaderThreads) / Math::kThreads / 8 * 8;
  static constexpr bool kMovesRegisters =
      kLoaders == 4 && kFirstRegisters < Math::kColumns / 2 + 48;

  __device__ Barrier filled(int stage) const { return Barrier(shared_.filled + stage); }
  __device__ Barrier emptied(int stage) const { return Barrier(shared_.emptied + stage); }

  __device__ int weight_tile() const { return blockIdx.x % product_.weight_tiles(); }
  __device__ int first_tile() const { return blockIdx.x / product_.weight_tiles(); }

  /// A barrier for the loaders alone, and one for the multipliers.
  __device__ static void sync_loaders() {
    asm volatile("bar.sync 1, %0;" ::"n"(kLoaderThreads) : "memory");
  }
  __device__ static void sync_multipliers() {
    asm volatile("bar.sync 2, %0;" ::"n"(Math::kThreads) : "memory");
  }

  // The loaders.

  /// A loader's rows, dealt out to its lanes. A place with no row has row 0, whose sums go unused.
  using Rows = std::array<uint32_t, ceil_div(kRowsPerLoader, kWarpSize)>;

  __device__ void load_tiles(int loader, int live_rows) const {
    const int tiles = ceil_div(live_rows, kRows);
    Slot slot;
    for (int tile = first_tile(); tile < tiles; tile = shared_.next_tile) {
      Rows rows;
#pragma unroll
      for (int i = 0; i < rows.size(); ++i) {
        const int place = loader * kRowsPerLoader + (i * kWarpSize + lane_id()) % kRowsPerLoader;
        rows[i] = max(product_.row_at(tile * kRows + place, live_rows), 0);
      }
      for (int first = 0; first < product_.weight.volume; first += kRoundOffsets) {
        load_sources(loader, rows, first);
        wait_for_overlapped_kernel();
        let_next_kernel_overlap();
        sync_loaders();
        load_round(loader, tile, tiles, first, slot);
        sync_loaders();
      }
    }
    emptied(slot.stage).wait(slot.lap ^ 1);
    if (loader == 0 && lane_id() == 0) {
      shared_.steps[slot.stage].first_row = -1;
      filled(slot.stage).arrive();
    }
    filled(slot.stage).arrive_after_copies();
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

  /// Fills the loader's part of `sources` and `offsets` for the round from `first_offset` on. Lane
  /// i looks up the round's i-th offset for all rows, so that the warp reads a row at a time.
  __device__ void load_sources(int loader, const Rows& rows, int first_offset) const {
    const uint32_t volume = product_.weight.volume;
    const bool has_offset = first_offset + lane_id() < volume;
    const int32_t* column = kept(product_.neighbors.table() + first_offset + lane_id());
    int32_t* mine = shared_.sources[lane_id()] + loader * kRowsPerLoader;
#pragma unroll
    for (int i = 0; i < kRowsPerLoader; ++i) {
      const int place = i % kPasses * kLines + i / kPasses;
      const uint32_t theirs = __shfl_sync(kFullWarp, rows[place / kWarpSize], place % kWarpSize);
      asm volatile(
          "{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0;\n"
          "@wanted cp.async.ca.shared.global [%0], [%1], 4; }" ::"r"(shared_address(mine + i)),
          "l"(column + uint64_t{theirs} * volume), "r"(unsigned{has_offset})
          : "memory");
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    uint32_t lowest = UINT32_MAX;
    if (has_offset) {
#pragma unroll
      for (int i = 0; i < kRowsPerLoader; i += 4) {
        for (const uint32_t source : reinterpret_cast<const Pack<uint32_t, 4>*>(mine + i)->lane) {
          lowest = min(lowest, source);
        }
      }
    }
    const unsigned offsets = __ballot_sync(kFullWarp, lowest < product_.features.count);
    if (lane_id() == 0) {
      shared_.offsets.lane[loader] = offsets;
    }
  }

  /// Starts the copies of all steps of a round. After a tile's last round, it claims the next tile.
  __device__ void load_round(int loader, int tile, int tiles, int first_offset, Slot& slot) const {
    // A warpgroup multiplies if one of its 64 rows has a source, and then needs all of them.
    unsigned of_upper = 0;
    unsigned of_lower = 0;
#pragma unroll
    for (int i = 0; i < kLoaders; ++i) {
      const unsigned theirs = shared_.offsets.lane[i];
      of_upper |= kRows == 64 || i < kLoaders / 2 ? theirs : 0;
      of_lower |= kRows == 64 || i >= kLoaders / 2 ? theirs : 0;
    }
    const unsigned wanted = loader < kLoaders / 2 ? of_upper : of_lower;
    const bool ends_tile = first_offset + kRoundOffsets >= product_.weight.volume;
    // Even a tile with no source has steps, since the multipliers learn of it only through them.
    unsigned offsets = max(of_upper | of_lower, unsigned{ends_tile});

    const int steps = product_.depth_steps;
    const char* weights = kept(product_.packed_weight +
                               (int64_t{weight_tile()} * product_.weight.volume + first_offset) *
                                   steps * Right::kBytes);
    const GroupedRows& features = product_.features;
    const int channel = lane_id() % Left::kPanelChunks * kLanes;
    const int group = weight_tile() / product_.column_tiles;
    const char* my_chunk = kept(static_cast<const char*>(features.data) +
                                (group * features.group_pitch + channel) * sizeof(T));
    const int bytes_left = (features.group_pitch - channel) * static_cast<int>(sizeof(T));
    const bool claims = ends_tile && loader == 0 && lane_id() == 0;
    int next_tile = tiles;

    while (offsets != 0) {
      const int offset = __ffs(offsets) - 1;
      offsets &= offsets - 1;
      if (offsets == 0 && claims) {
        next_tile = claim_tile(tiles);
      }
      const unsigned bands = (of_upper >> offset & 1) | (of_lower >> offset & 1) << 64 / kBandRows;
      const Sources sources = reinterpret_cast<const Sources*>(
          shared_.sources[offset] + loader * kRowsPerLoader)[lane_id() / Left::kPanelChunks];
#pragma unroll 1
      for (int step = 0; step < steps; ++step, slot.advance()) {
        char* stage = shared_.stages[slot.stage];
        emptied(slot.stage).wait(slot.lap ^ 1);
        // Starting a bulk copy is slow, so the loaders take turns at it.
        if (slot.stage % kLoaders == loader && is_elected_lane()) {
          const bool is_last = ends_tile && offsets == 0 && step + 1 == steps;
          shared_.steps[slot.stage] = {.first_row = tile * kRows,
                                       .bands = bands | (is_last ? kEndsTile : 0)};
          filled(slot.stage)
              .template arrive_with_bulk_copy<Right::kBytes>(
                  stage + Left::kBytes,
                  weights + uint64_t{static_cast<unsigned>(offset * steps + step)} * Right::kBytes);
        }
        if ((wanted >> offset & 1) != 0) {
          const unsigned skipped = step * Math::kDepth * unsigned{sizeof(T)};
          copy_rows(stage, loader, sources, kept(my_chunk + skipped), bytes_left - skipped);
        }
        filled(slot.stage).arrive_after_copies();
      }
    }
    if (claims) {
      shared_.next_tile = next_tile;
    }
  }

  /// The rows of the features that one lane copies from at an offset, one for each pass.
  using Sources = Pack<uint32_t, kPasses>;

  /// Starts to copy this lane's chunk of each panel of its rows. In row 0 of the features, the
  /// first lies at `chunk`, which is `bytes_left` before the row's end.
  __device__ void copy_rows(char* stage, int loader, const Sources& sources, const char* chunk,
                            int bytes_left) const {
    constexpr int kSwizzleRows = 8;
    const unsigned first_row = loader * kRowsPerLoader + lane_id() / Left::kPanelChunks;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int skipped = pass * kLines;
      char* to = stage +
                 Left::at(first_row + skipped % kSwizzleRows, lane_id() % Left::kPanelChunks) +
                 skipped / kSwizzleRows * kSwizzleRows * Left::kPanelWidth;
      const char* from = chunk + uint64_t{sources.lane[pass]} * product_.row_bytes;
#pragma unroll
      for (int panel = 0; panel < Left::kPanels; ++panel) {
        const uint32_t rows = panel * Left::kPanelWidth < bytes_left ? product_.features.count : 0;
        copy_chunk(to + panel * Left::kPanelBytes, from + panel * Left::kPanelWidth,
                   sources.lane[pass] < rows);
      }
    }
  }

  /// The first tile that no block has yet, which may be past the end. Each tile makes one claim,
  /// and the last sets the counter back to 0 for the next launch.
  __device__ int claim_tile(int tiles) const {
    const int first_tiles = gridDim.x / product_.weight_tiles();
    if (first_tiles >= tiles) {
      return tiles;
    }
    return first_tiles + atomicInc(product_.claims + weight_tile(), tiles - 1);
  }

  // The multipliers.

  __device__ void multiply_tiles(int live_rows) const {
    const int first_column = weight_tile() % product_.column_tiles * Math::kColumns;
    const int first_channel =
        weight_tile() / product_.column_tiles * product_.weight.outputs + first_column;
    const int columns = product_.weight.outputs - first_column;
    wait_for_overlapped_kernel();
    shared_.affines.load(product_.output, first_channel, columns, Math::kThreads);
    sync_multipliers();

    Slot slot;
    const auto await = [&] {
      filled(slot.stage).wait(slot.lap);
      return shared_.steps[slot.stage];
    };
    const auto release = [&](int stage) {
      if (lane_id() == 0 && stage >= 0) {
        emptied(stage).arrive();
      }
    };
    // The outer loop takes the tiles, and the inner one their steps.
    for (Step step = await(); step.first_row >= 0; step = await()) {
      Math math;
      int in_use = -1;  // With a lag, this stage is still being read.
#pragma unroll 1
      for (;; step = await()) {
        math.publish_copies();
        math.multiply(shared_.stages[slot.stage], step.bands);
        math.end_step();
        release(Math::kLag == 0 ? slot.stage : std::exchange(in_use, slot.stage));
        slot.advance();
        if ((step.bands & kEndsTile) != 0) {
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
          const auto sums = shared_.affines.applied_to(math.own_sums(own, first + i), column);
          store_pack<T>(output, start + column, sums, residuals[i]);
        }
      }
    }
  }

  const TiledProduct& product_;
  Shared& shared_;
};

template <class Math>
__global__ __launch_bounds__(
    PersistentBlock<Math>::kThreads,
    Math::kBlocks) void persistent_product(const __grid_constant__ TiledProduct product) {
  if constexpr (Math::kAvailable) {
    PersistentBlock<Math>(product).run();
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
  using Block = PersistentBlock<Math>;
  const TiledProduct tiled = tiled_product<Math>(context, product, kInterleavedTile<Math>);
  const int at_once = std::max(Math::kBlocks * processor_count(context) / tiled.weight_tiles(), 1);
  launch_blocks<persistent_product<Math>>(
      context, "persistent_product",
      {.blocks =
           int64_t{std::min(ceil_div(product.rows, Math::kRows), at_once)} * tiled.weight_tiles(),
       .threads = Block::kThreads,
       .shared_bytes = Block::shared_bytes(product.weight.volume),
       .shared_bytes_limit = Block::shared_bytes(),
       .prefers_shared_memory = true,
       .overlaps = product.may_overlap()},
      tiled);
}

}  // namespace voxops::cuda
