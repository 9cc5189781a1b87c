#include <bit>

#include "dense/units.cuh"
#include "support/dtypes.cuh"
#include "support/fill.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// Enters each row in `owners`, which starts with a gap for every cell. When rows are being read
/// from the grid, no tile will reach one that lies outside it or finds its cell taken, so such a
/// row gets its values here.
template <class Unit>
__global__ void claim_cells(const __grid_constant__ DenseRows arguments, UnitViews<Unit> views,
                            int32_t* owners, Towards towards) {
  for_each_item(arguments.rows, [&](int row) {
    const int64_t cell = arguments.cell_of(row);
    const bool owns = cell >= 0 && atomicCAS(owners + cell, -1, row) == -1;
    if (towards == Towards::rows && !owns) {
      for (int64_t column = 0; column < views.width; ++column) {
        views.move(towards, row, cell, column);
      }
    }
  });
}

/// `kLanes` units as a single integer or vector of words. The compiler would take a Pack of small
/// units apart as soon as it was loaded, which makes the next load wait.
template <class Unit, int kLanes>
using Joined = UnitOf<sizeof(Unit) * kLanes>;

/// Line `line` of the transpose of `lines`, which each have `kLanes` units.
template <class Unit, int kLanes, int kLines>
__device__ Joined<Unit, kLines> across(const Joined<Unit, kLanes> (&lines)[kLines], int line) {
  Pack<Unit, kLines> result;
#pragma unroll
  for (int i = 0; i < kLines; ++i) {
    result.lane[i] = std::bit_cast<Pack<Unit, kLanes>>(lines[i]).lane[line];
  }
  return std::bit_cast<Joined<Unit, kLines>>(result);
}

/// A thread's work: `kCells` neighbouring cells of one sample, by `kChannels` channels. Each of its
/// rows moves in one instruction, and so does each of its channels. The stores are intrinsics,
/// since the compiler splits a plain one into words.
template <class Unit, int kCells, int kChannels>
struct CellTile {
  using OfRow = Joined<Unit, kChannels>;
  using OfChannel = Joined<Unit, kCells>;

  UnitViews<Unit> views;
  Pack<int32_t, kCells> rows;  ///< of each cell, or -1
  int64_t first_channel;
  Unit* corner;  ///< the first channel of the first cell

  __device__ void to_dense() const {
    OfRow of_row[kCells] = {};
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      if (rows.lane[cell] >= 0) {
        of_row[cell] = __ldg(in_features(cell));
      }
    }
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      __stwb(in_dense(channel), across<Unit, kChannels>(of_row, channel));
    }
  }

  __device__ void to_rows() const {
    bool is_empty = true;
#pragma unroll
    for (const int32_t row : rows.lane) {
      is_empty &= row < 0;
    }
    if (is_empty) {
      return;
    }
    OfChannel of_channel[kChannels];
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      of_channel[channel] = __ldg(in_dense(channel));
    }
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      if (rows.lane[cell] >= 0) {
        __stwb(in_features(cell), across<Unit, kCells>(of_channel, cell));
      }
    }
  }

 private:
  __device__ OfRow* in_features(int cell) const {
    return reinterpret_cast<OfRow*>(views.in_row(rows.lane[cell], first_channel));
  }

  __device__ OfChannel* in_dense(int channel) const {
    return reinterpret_cast<OfChannel*>(corner + channel * views.plane);
  }
};

/// Threads take this many tiles along the cells, and then the same cells in the next channels. A
/// warp thus touches long pieces of the dense tensor, and two neighbouring packs of each row, which
/// fill a sector.
constexpr int kStripTiles = kWarpSize / 2;

template <class Unit, int kCells, int kChannels>
__global__ void move_by_cells(UnitViews<Unit> views, const int32_t* owners, int64_t cells,
                              int64_t tiles, Towards towards) {
  const int64_t tiles_across = views.width / kChannels;
  for_each_item(tiles, [&](int64_t item) {
    const int64_t strip = item / kStripTiles / tiles_across;
    const int64_t cell = (strip * kStripTiles + item % kStripTiles) * kCells;
    if (cell >= cells) {
      return;
    }
    const int64_t channel = (item / kStripTiles - strip * tiles_across) * kChannels;
    const CellTile<Unit, kCells, kChannels> tile{
        .views = views,
        .rows = *reinterpret_cast<const Pack<int32_t, kCells>*>(owners + cell),
        .first_channel = channel,
        .corner = views.in_cell(cell, channel)};
    if (towards == Towards::dense) {
      tile.to_dense();
    } else {
      tile.to_rows();
    }
  });
}

/// Calls `body` with the side of a tile along lines of `length` units from `start` on. It is at
/// most 8, or a tile of bytes would take too many registers.
template <class Unit, class Body>
void with_tile_side(int64_t length, const Unit* start, const Body& body) {
  with_lanes<Unit>(length, {start}, [&]<int kLanes>(std::integral_constant<int, kLanes>) {
    body(std::integral_constant<int, std::min(kLanes, 8)>{});
  });
}

template <class Unit, int kCells, int kChannels>
void launch_cell_tiles(const Context& context, const UnitViews<Unit>& views, const int32_t* owners,
                       int64_t cells, Towards towards) {
  const int64_t strips = ceil_div(cells, kStripTiles * kCells);
  const int64_t tiles = strips * kStripTiles * (views.width / kChannels);
  launch<move_by_cells<Unit, kCells, kChannels>>(context, "move_by_cells", tiles, views, owners,
                                                 cells, tiles, towards);
}

}  // namespace

void launch_by_cells(Context& context, const DenseRows& arguments, Towards towards) {
  const int64_t cells = arguments.cells();
  int32_t* owners = std::get<0>(context.scratch<int32_t>(cells));
  set_all_bits(context, owners, cells);
  with_unit(arguments.value_bytes, [&]<class Unit>(Unit) {
    const UnitViews<Unit> views(arguments);
    launch<claim_cells<Unit>>(context, "claim_cells", arguments.rows, arguments, views, owners,
                              towards);
    with_tile_side(views.plane, views.dense, [&]<class Cells>(Cells) {
      with_tile_side(views.width, views.features, [&]<class Channels>(Channels) {
        launch_cell_tiles<Unit, Cells::value, Channels::value>(context, views, owners, cells,
                                                               towards);
      });
    });
  });
}

}  // namespace voxops::cuda
