#pragma once

// Convolution as an implicit matrix product. A block owns a tile of output rows, and visits only
// the offsets at which one of them has a neighbour.

#include "convolution/tile_affines.cuh"
#include "convolution/tiled_product.cuh"
#include "convolution/weight_feed.cuh"

namespace voxops::cuda {

/// The work of one block. A *source* is the row of the features that an output row reads at an
/// offset.
template <class Math>
class ProductBlock {
  using T = typename Math::Element;
  static constexpr int kRows = Math::kRows;
  static constexpr int kBands = kRows / kBandRows;
  static constexpr int kLanes = Math::kChunkElements;
  static constexpr int kSumsPitch = Math::kColumns + 4;  // The padding spreads rows over the banks.

  /// The table is read in rounds of one offset for each lane.
  static constexpr int kRoundOffsets = kWarpSize;
  static constexpr int kTableWarps = std::min(Math::kThreads / kWarpSize, kBands);
  static constexpr int kRowsPerWarp = kRows / kTableWarps;
  static_assert(kRowsPerWarp <= kWarpSize);

  /// What takes the place of the stages once the last step is done.
  struct Results {
    Real<T> sums[kRows * kSumsPitch];
    TileAffines<T, Math::kColumns> affines;
  };

  struct Shared {
    union {
      char stages[Math::kStages * Math::kStageBytes];
      Results results;
    };
    int64_t starts[kRows];  ///< of each row in the output
    int32_t rows[kRows];    ///< negative where the tile has none
    uint64_t barriers[Math::kStages];
    unsigned offsets_of_band[kBands];  ///< a bit for each offset at which the band has a source
    /// This round's sources, or -1. It comes last, so that a launch with fewer offsets than a round
    /// can leave out the unused end.
    int32_t sources[kRoundOffsets][kRows + 1];
  };

 public:
  static constexpr int shared_bytes(int volume = kRoundOffsets) {
    return sizeof(Shared) - std::max(kRoundOffsets - volume, 0) * sizeof(Shared::sources[0]);
  }

  __device__ explicit ProductBlock(const TiledProduct& product)
      : product_(product),
        shared_(*reinterpret_cast<Shared*>(dynamic_shared_memory())),
        tile_(tile_of_block(product)) {}

  __device__ void run() {
    const int place = warp_id() * kRowsPerWarp + lane_id();
    const bool has_place = warp_id() < kTableWarps && lane_id() < kRowsPerWarp;
    const int live_rows = product_.live_rows();
    const int row = has_place ? product_.row_at(tile_.first_row + place, live_rows) : -1;
    // The tiles after the last active pixel or live row have nothing to do. Block 0 stays even
    // then, to reach the waits below. This kernel overlaps the one before it, and the stream's next
    // kernel waits for this one alone: if every block left early, that could start too soon.
    if (blockIdx.x > 0 && (product_.is_masked() ? product_.row_at(tile_.first_row, live_rows) < 0
                                                : tile_.first_row >= live_rows)) {
      return;
    }
    if (has_place) {
      shared_.rows[place] = row;
      shared_.starts[place] = product_.output.start_of(row);
    }
    Math math;
    WeightFeed<Math> feed(shared_.barriers);
    for (int first = 0; first < product_.weight.volume; first += kRoundOffsets) {
      load_sources(row, first);
      __syncthreads();
      multiply_round(math, feed, first);
    }
    math.store(shared_.results.sums, kSumsPitch);
    shared_.results.affines.load(product_.output, first_channel(), columns(), Math::kThreads);
    wait_for_overlapped_kernel();  // Otherwise zero_unlisted could overwrite the results.
    __syncthreads();
    write_outputs();
  }

 private:
  struct Place {
    int first_row = 0;
    int weight_tile = 0;
    int group = 0;
    int first_column = 0;  ///< within the group
  };

  __device__ int first_channel() const {
    return tile_.group * product_.weight.outputs + tile_.first_column;
  }

  /// How many of the tile's columns exist, if not all do.
  __device__ int columns() const { return product_.weight.outputs - tile_.first_column; }

  /// Blocks that gather the same rows get consecutive numbers, so that they find those rows in
  /// cache.
  __device__ static Place tile_of_block(const TiledProduct& product) {
    const unsigned column_tiles = product.column_tiles;
    const unsigned weight_tiles = column_tiles * product.weight.groups;
    // The usual case avoids the divisions below, which are a noticeable part of a short block.
    if (weight_tiles == 1) {
      return {.first_row = static_cast<int>(blockIdx.x * kRows)};
    }
    const unsigned weight_tile = blockIdx.x % weight_tiles;
    return {.first_row = static_cast<int>(blockIdx.x / weight_tiles * kRows),
            .weight_tile = static_cast<int>(weight_tile),
            .group = static_cast<int>(weight_tile / column_tiles),
            .first_column = static_cast<int>(weight_tile % column_tiles * Math::kColumns)};
  }

  /// Fills `sources` and `offsets_of_band` for the round from `first_offset` on. Lane i of a warp
  /// passes the warp's i-th row, or -1, and looks up the round's i-th offset for all rows of the
  /// warp. The warp thus reads the table a row at a time.
  __device__ void load_sources(int row, int first_offset) const {
    if (warp_id() >= kTableWarps) {
      return;
    }
    const int volume = product_.weight.volume;
    const bool has_offset = first_offset + lane_id() < volume;
    const unsigned wanted = __ballot_sync(kFullWarp, row >= 0) & (has_offset ? kFullWarp : 0);
    // A lane with no row or no offset looks up a valid one and drops the result. A branch would
    // keep the loads from being in flight together.
    const int offset = min(first_offset + lane_id(), volume - 1);
    row = max(row, 0);
    const auto from = [](auto value, int lane) { return __shfl_sync(kFullWarp, value, lane); };
    if (product_.is_masked()) {
      const Window& window = product_.neighbors.window();
      const Window::Corner corner = window.corner_of(row);
      const Window::Tap tap = window.tap_of(offset);
      share_sources(wanted, has_offset, [&](int i) {
        return window.source(
            {.first = from(corner.first, i), .y = from(corner.y, i), .x = from(corner.x, i)}, tap);
      });
    } else {
      const char* column =
          in_registers(reinterpret_cast<const char*>(product_.neighbors.table() + offset));
      const uint32_t pitch = volume * sizeof(int32_t);
      share_sources(wanted, has_offset, [&](int i) {
        const uint32_t theirs = from(row, i);
        return __ldg(reinterpret_cast<const int32_t*>(column + uint64_t{theirs} * pitch));
      });
      // A sparse convolution has overlapped the kernel before so far. The barrier after this
      // function extends the wait to the warps that read no table.
      wait_for_overlapped_kernel();
      let_next_kernel_overlap();
    }
  }

  /// Stores source_of(i) as the source of the warp's i-th row at this lane's offset. A source out
  /// of range, or of a row that the mask `wanted` lacks, is stored as -1.
  template <class Lookup>
  __device__ void share_sources(unsigned wanted, bool has_offset, const Lookup& source_of) const {
    int32_t sources[kRowsPerWarp];
#pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i) {
      sources[i] = source_of(i);
    }
#pragma unroll
    for (int band = 0; band < kRowsPerWarp / kBandRows; ++band) {
      bool any = false;
#pragma unroll
      for (int i = band * kBandRows; i < (band + 1) * kBandRows; ++i) {
        const bool present =
            (wanted >> i & 1) != 0 && static_cast<unsigned>(sources[i]) < product_.features.count;
        any |= present;
        if (has_offset) {
          shared_.sources[lane_id()][warp_id() * kRowsPerWarp + i] = present ? sources[i] : -1;
        }
      }
      const unsigned offsets = __ballot_sync(kFullWarp, any);
      if (lane_id() == 0) {
        shared_.offsets_of_band[warp_id() * kRowsPerWarp / kBandRows + band] = offsets;
      }
    }
  }

  /// Counts through the steps of a round: all depth steps of the lowest offset in a mask, and so
  /// on.
  struct Cursor {
    unsigned offsets;
    int step = 0;

    __device__ int offset() const { return __ffs(offsets) - 1; }

    __device__ void advance(int steps) {
      if (++step == steps) {
        step = 0;
        offsets &= offsets - 1;
      }
    }
  };

  /// Adds the products of those offsets of a round at which any row of the tile has a source.
  __device__ void multiply_round(Math& math, WeightFeed<Math>& feed, int first_offset) const {
    using Left = typename Math::Left;
    using Right = typename Math::Right;
    unsigned bands_of_my_offset = 0;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      bands_of_my_offset |= (shared_.offsets_of_band[band] >> lane_id() & 1) << band;
    }
    const unsigned offsets = __ballot_sync(kFullWarp, bands_of_my_offset != 0);

    const GroupedRows& features = product_.features;
    const int steps = product_.depth_steps;
    const unsigned chunk = threadIdx.x % Left::kPanelChunks;
    const char* my_chunk =
        in_registers(static_cast<const char*>(features.data) +
                     (tile_.group * features.group_pitch + chunk * kLanes) * sizeof(T));
    // A row is cut into panels, of which a step takes one or more. This many have the chunk.
    const int my_panels =
        ceil_div<int>(features.group_pitch - chunk * kLanes, Left::kPanelChunks * kLanes);
    const char* weights =
        in_registers(product_.packed_weight +
                     (int64_t{tile_.weight_tile} * product_.weight.volume + first_offset) * steps *
                         Right::kBytes);

    auto fetch = [&, at = Cursor{offsets}](int number) mutable {
      char* stage = shared_.stages + number * Math::kStageBytes;
      constexpr int kRowsPerPass = Math::kThreads / Left::kPanelChunks;
      int32_t sources[kRows / kRowsPerPass];
      const unsigned row = threadIdx.x / Left::kPanelChunks;
#pragma unroll
      for (int pass = 0; pass < kRows / kRowsPerPass; ++pass) {
        sources[pass] = shared_.sources[at.offset()][row + pass * kRowsPerPass];
      }
      feed.start(number, stage + Left::kBytes,
                 weights + int64_t{at.offset() * steps + at.step} * Right::kBytes);
      static_assert(kRowsPerPass % 8 == 0, "every pass must have the same swizzle");
#pragma unroll
      for (int pass = 0; pass < kRows / kRowsPerPass; ++pass) {
#pragma unroll
        for (int i = 0; i < Left::kPanels; ++i) {
          const int panel = at.step * Left::kPanels + i;
          copy_chunk(stage + Left::at(row, chunk) + pass * kRowsPerPass * Left::kPanelWidth +
                         i * Left::kPanelBytes,
                     my_chunk + panel * Left::kPanelWidth +
                         uint64_t{static_cast<uint32_t>(sources[pass])} * product_.row_bytes,
                     sources[pass] >= 0 && panel < my_panels);
        }
      }
      at.advance(steps);
    };
    auto await = [&, at = Cursor{offsets}](int stage) mutable {
      const unsigned bands = __shfl_sync(kFullWarp, bands_of_my_offset, at.offset());
      at.advance(steps);
      feed.wait(stage);
      return bands;
    };
    run_pipeline(math, shared_.stages, __popc(offsets) * steps, fetch, await);
  }

  /// Neighbouring threads write neighbouring addresses, along a row or along a plane.
  __device__ void write_outputs() const {
    constexpr unsigned kPacks = Math::kColumns / kLanes;
    const Output& output = product_.output;
    const int64_t first = int64_t{first_channel()} * output.plane;
#pragma unroll 2
    for (unsigned item = threadIdx.x; item < kRows * kPacks; item += Math::kThreads) {
      const int row = output.plane == 1 ? item / kPacks : item % kRows;
      const int column = (output.plane == 1 ? item % kPacks : item / kRows) * kLanes;
      if (shared_.rows[row] < 0 || column >= columns()) {
        continue;
      }
      const auto sums =
          shared_.results.affines.applied_to(*reinterpret_cast<const Pack<Real<T>, kLanes>*>(
                                                 shared_.results.sums + row * kSumsPitch + column),
                                             column);
      store_outputs<T>(output, shared_.rows[row],
                       shared_.starts[row] + first + int64_t{column} * output.plane, sums,
                       columns() - column, product_.in_packs);
    }
  }

  const TiledProduct& product_;
  Shared& shared_;
  Place tile_;
};

template <class Math>
__global__ __launch_bounds__(Math::kThreads, Math::kBlocks) void gather_product(
    const __grid_constant__ TiledProduct product) {
  if constexpr (Math::kAvailable) {
    ProductBlock<Math>(product).run();
  } else {
    __trap();
  }
}

template <class Math>
constexpr WeightTile kWeightTile{
    .columns = Math::kColumns, .depth = Math::kDepth, .layout = Math::kRight, .interleaved = false};

template <class Math>
void launch_tiles(Context& context, const GatherProduct& product) {
  const TiledProduct tiled = tiled_product<Math>(context, product, kWeightTile<Math>);
  launch_zero_unlisted(context, product);
  launch_blocks<gather_product<Math>>(
      context, "gather_product",
      {.blocks = int64_t{ceil_div(product.rows, Math::kRows)} * tiled.weight_tiles(),
       .threads = Math::kThreads,
       .shared_bytes = ProductBlock<Math>::shared_bytes(product.weight.volume),
       .shared_bytes_limit = ProductBlock<Math>::shared_bytes(),
       .prefers_shared_memory = true,
       .overlaps = product.may_overlap()},
      tiled);
}

}  // namespace voxops::cuda
