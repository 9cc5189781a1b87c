#pragma once

#include <array>

#include "convolution/stage_ring.cuh"

namespace voxops::cuda {

/// One of the warps of persistent_product that fill the stages. Each has its own rows of a tile. As
/// in gather_product, a *source* is the row of the features that an output row reads at an offset.
template <class Math>
class TileLoader {
  using T = typename Math::Element;
  using Left = typename Math::Left;
  using Right = typename Math::Right;
  using Ring = StageRing<Math>;
  using Slot = typename Ring::Slot;
  static constexpr int kRows = Math::kRows;
  static constexpr int kLanes = Math::kChunkElements;
  static constexpr int kLoaders = Ring::kLoaders;
  static constexpr int kRoundOffsets = Ring::kRoundOffsets;
  static constexpr int kRowsPerLoader = kRows / kLoaders;
  /// The lanes of a loader copy so many rows at once, and all of its rows in `kPasses` turns.
  static constexpr int kLines = kWarpSize / Left::kPanelChunks;
  static constexpr int kPasses = kRowsPerLoader / kLines;

  /// A loader's rows, dealt out to its lanes. A place with no row has row 0, whose sums go unused.
  using Rows = std::array<uint32_t, ceil_div(kRowsPerLoader, kWarpSize)>;

  /// The rows of the features that one lane copies from at an offset, one for each pass.
  using Sources = Pack<uint32_t, kPasses>;

 public:
  __device__ TileLoader(const TiledProduct& product, Ring& ring, int number)
      : product_(product), ring_(ring), number_(number) {}

  /// Loads all of the block's tiles, and then tells the multipliers that there are no more.
  __device__ void run(int live_rows) const {
    const int tiles = ceil_div(live_rows, kRows);
    Slot slot;
    for (int tile = first_tile_of_block(product_); tile < tiles; tile = ring_.next_tile) {
      Rows rows;
#pragma unroll
      for (int i = 0; i < rows.size(); ++i) {
        const int place = number_ * kRowsPerLoader + (i * kWarpSize + lane_id()) % kRowsPerLoader;
        rows[i] = max(product_.row_at(tile * kRows + place, live_rows), 0);
      }
      for (int first = 0; first < product_.weight.volume; first += kRoundOffsets) {
        load_sources(rows, first);
        wait_for_overlapped_kernel();
        let_next_kernel_overlap();
        sync_loaders();
        load_round(tile, tiles, first, slot);
        sync_loaders();
      }
    }
    ring_.emptied(slot.stage).wait(slot.lap ^ 1);
    if (number_ == 0 && lane_id() == 0) {
      ring_.steps[slot.stage].first_row = -1;
      ring_.filled(slot.stage).arrive();
    }
    ring_.filled(slot.stage).arrive_after_copies();
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

 private:
  __device__ static void sync_loaders() {
    asm volatile("bar.sync 1, %0;" ::"n"(Ring::kLoaderThreads) : "memory");
  }

  /// Fills the loader's part of `sources` and `offsets` for the round from `first_offset` on. Lane
  /// i looks up the round's i-th offset for all rows, so that the warp reads a row at a time.
  __device__ void load_sources(const Rows& rows, int first_offset) const {
    const uint32_t volume = product_.weight.volume;
    const bool has_offset = first_offset + lane_id() < volume;
    const int32_t* column = in_registers(product_.neighbors.table() + first_offset + lane_id());
    int32_t* mine = ring_.sources[lane_id()] + number_ * kRowsPerLoader;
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
      ring_.offsets.lane[number_] = offsets;
    }
  }

  /// Starts the copies of all steps of a round. After a tile's last round, it claims the next tile.
  __device__ void load_round(int tile, int tiles, int first_offset, Slot& slot) const {
    // A warpgroup multiplies if one of its 64 rows has a source, and then needs all of them.
    unsigned of_upper = 0;
    unsigned of_lower = 0;
#pragma unroll
    for (int i = 0; i < kLoaders; ++i) {
      const unsigned theirs = ring_.offsets.lane[i];
      of_upper |= kRows == 64 || i < kLoaders / 2 ? theirs : 0;
      of_lower |= kRows == 64 || i >= kLoaders / 2 ? theirs : 0;
    }
    const unsigned wanted = number_ < kLoaders / 2 ? of_upper : of_lower;
    const bool ends_tile = first_offset + kRoundOffsets >= product_.weight.volume;
    // Even a tile with no source has steps, since the multipliers learn of it only through them.
    unsigned offsets = max(of_upper | of_lower, unsigned{ends_tile});

    const int steps = product_.depth_steps;
    const char* weights = in_registers(
        product_.packed_weight +
        (int64_t{weight_tile_of_block(product_)} * product_.weight.volume + first_offset) * steps *
            Right::kBytes);
    const GroupedRows& features = product_.features;
    const int channel = lane_id() % Left::kPanelChunks * kLanes;
    const int group = weight_tile_of_block(product_) / product_.column_tiles;
    const char* my_chunk = in_registers(static_cast<const char*>(features.data) +
                                        (group * features.group_pitch + channel) * sizeof(T));
    const int bytes_left = (features.group_pitch - channel) * static_cast<int>(sizeof(T));
    const bool claims = ends_tile && number_ == 0 && lane_id() == 0;
    int next_tile = tiles;

    while (offsets != 0) {
      const int offset = __ffs(offsets) - 1;
      offsets &= offsets - 1;
      if (offsets == 0 && claims) {
        next_tile = claim_tile(tiles);
      }
      const unsigned bands = (of_upper >> offset & 1) | (of_lower >> offset & 1) << 64 / kBandRows;
      const Sources sources = reinterpret_cast<const Sources*>(
          ring_.sources[offset] + number_ * kRowsPerLoader)[lane_id() / Left::kPanelChunks];
#pragma unroll 1
      for (int step = 0; step < steps; ++step, slot.advance()) {
        char* stage = ring_.stages[slot.stage];
        ring_.emptied(slot.stage).wait(slot.lap ^ 1);
        // Starting a bulk copy is slow, so the loaders take turns at it.
        if (slot.stage % kLoaders == number_ && is_elected_lane()) {
          const bool is_last = ends_tile && offsets == 0 && step + 1 == steps;
          ring_.steps[slot.stage] = {.first_row = tile * kRows,
                                     .bands = bands | (is_last ? Ring::kEndsTile : 0)};
          ring_.filled(slot.stage)
              .template arrive_with_bulk_copy<Right::kBytes>(
                  stage + Left::kBytes,
                  weights + uint64_t{static_cast<unsigned>(offset * steps + step)} * Right::kBytes);
        }
        if ((wanted >> offset & 1) != 0) {
          const unsigned skipped = step * Math::kDepth * unsigned{sizeof(T)};
          copy_rows(stage, sources, in_registers(my_chunk + skipped), bytes_left - skipped);
        }
        ring_.filled(slot.stage).arrive_after_copies();
      }
    }
    if (claims) {
      ring_.next_tile = next_tile;
    }
  }

  /// Starts to copy this lane's chunk of each panel of its rows. In row 0 of the features, the
  /// first lies at `chunk`, which is `bytes_left` before the row's end.
  __device__ void copy_rows(char* stage, const Sources& sources, const char* chunk,
                            int bytes_left) const {
    constexpr int kSwizzleRows = 8;
    const unsigned first_row = number_ * kRowsPerLoader + lane_id() / Left::kPanelChunks;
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
    return first_tiles + atomicInc(product_.claims + weight_tile_of_block(product_), tiles - 1);
  }

  const TiledProduct& product_;
  Ring& ring_;
  int number_;
};

}  // namespace voxops::cuda
