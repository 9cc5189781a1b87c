// The values of a row lie a plane apart, each in a cache line of its own. So the rows are sorted by
// cell, and many of them move together, a few channels at a time. Each plane is then walked in
// order, and each of its lines passes through the cache once.

#include "dense/channel_planes.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/radix_sort.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// If a plane's size is a power of two, all channels of a cell compete for one set of the
/// first-level cache. So many still fit in it.
constexpr int kChannelsAtOnce = 8;
/// A tile is a run of cells that is cleared, and then filled while it is still in cache.
constexpr int64_t kTileCells = 4096;

/// The layout of the dense tensor. A place counts elements from its start.
struct Planes {
  int64_t channels;
  int64_t plane;
  int64_t cells;

  Planes(const DenseGrid& grid, int64_t channels)
      : channels(channels), plane(grid.plane()), cells(grid.size[0] * plane) {}

  int64_t tiles() const { return (cells + kTileCells - 1) / kTileCells; }

  /// The place of a cell's first channel.
  int64_t place_of(int64_t cell) const { return cell / plane * channels * plane + cell % plane; }
};

/// The rows in the order of their cells. Those outside the grid come last, as one tile more.
class RowsByCell {
 public:
  RowsByCell(const Tensor& coords, const DenseGrid& grid, Planes planes)
      : planes_(planes),
        count_(static_cast<int>(coords.size(0))),
        sorter_(count_),
        places_(count_) {
    const int64_t outside = planes.tiles() * kTileCells;
    const auto cell_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(outside)));
    // The order within a cache line does not matter, and a key has only 32 bits.
    ignored_bits_ = std::max(4, cell_bits - 32);
    Chunks(count_, /*cost=*/10)
        .for_each([=, this, rows = coords.const_data_ptr<int32_t>(), items = sorter_.items(),
                   places = places_.data()](Chunk chunk) {
          for (int row = chunk.begin; row < chunk.end; ++row) {
            const int64_t cell = grid.cell_of(rows + int64_t{row} * grid.columns);
            items[row] = {.key = key_of(cell < 0 ? outside : cell), .row = row};
            places[row] = planes.place_of(cell);
          }
        });
    sorter_.sort(cell_bits - ignored_bits_);
  }

  std::span<const KeyedRow> in_tile(int64_t tile) const {
    return {start_of(tile), start_of(tile + 1)};
  }
  std::span<const KeyedRow> inside() const { return {sorter_.items(), start_of(planes_.tiles())}; }
  std::span<const KeyedRow> outside() const {
    return {start_of(planes_.tiles()), sorter_.items() + count_};
  }

  /// Calls move(value in `features`, value in `dense`) for `count` channels from `first_channel`,
  /// of some `rows` inside the grid.
  template <class InRows, class InPlanes, class Move>
  void for_each_value(std::span<const KeyedRow> rows, InRows* features, InPlanes* dense,
                      int64_t first_channel, int64_t count, const Move& move) const {
    constexpr size_t kRowsAhead = 16;
    const int64_t channels = planes_.channels;
    const int64_t plane = planes_.plane;
    const int64_t* places = places_.data();
    for_each_lane_group<kChannelsAtOnce>(count, [=](auto lanes, int64_t skipped) {
      InRows* first_row = features + first_channel + skipped;
      InPlanes* first_cell = dense + (first_channel + skipped) * plane;
      for (size_t i = 0; i < rows.size(); ++i) {
        prefetch(first_row + rows[std::min(i + kRowsAhead, rows.size() - 1)].row * channels);
        InRows* row = first_row + rows[i].row * channels;
        InPlanes* cell = first_cell + places[rows[i].row];
        for (int lane = 0; lane < lanes; ++lane) {
          move(row[lane], cell[lane * plane]);
        }
      }
    });
  }

 private:
  uint32_t key_of(int64_t cell) const { return static_cast<uint32_t>(cell >> ignored_bits_); }

  const KeyedRow* start_of(int64_t tile) const {
    return std::ranges::lower_bound(sorter_.items(), sorter_.items() + count_,
                                    key_of(tile * kTileCells), {}, &KeyedRow::key);
  }

  Planes planes_;
  int count_;
  int ignored_bits_;
  RadixSorter sorter_;
  Buffer<int64_t> places_;  ///< for each row inside the grid, the place of its first channel
};

/// Clears `count` channels from `first_channel` in a tile, which may span several samples.
template <class Element>
void clear_tile(Element* dense, Planes planes, int64_t tile, int64_t first_channel, int64_t count) {
  const int64_t end = std::min((tile + 1) * kTileCells, planes.cells);
  for (int64_t cell = tile * kTileCells; cell < end;) {
    const int64_t run = std::min(end - cell, planes.plane - cell % planes.plane);
    Element* start = dense + planes.place_of(cell);
    for (int64_t channel = first_channel; channel < first_channel + count; ++channel) {
      std::memset(start + channel * planes.plane, 0, run * sizeof(Element));
    }
    cell += run;
  }
}

}  // namespace

void rows_to_planes(const Tensor& features, const Tensor& coords, const DenseGrid& grid,
                    const Tensor& dense) {
  const Planes planes(grid, features.size(1));
  const RowsByCell sorted(coords, grid, planes);
  with_element_size(dense.element_size(), [&]<class Element>(Element) {
    const auto* from = static_cast<const Element*>(features.const_data_ptr());
    auto* to = static_cast<Element*>(dense.mutable_data_ptr());
    // The threads share out groups of channels as well, since a small grid has few tiles.
    const int64_t groups = (planes.channels + kChannelsAtOnce - 1) / kChannelsAtOnce;
    Chunks(planes.tiles() * groups, /*cost=*/kTileCells).for_each([&](Chunk chunk) {
      for (int64_t piece = chunk.begin; piece < chunk.end; ++piece) {
        const int64_t tile = piece / groups;
        const int64_t first = piece % groups * kChannelsAtOnce;
        const int64_t count = std::min<int64_t>(kChannelsAtOnce, planes.channels - first);
        clear_tile(to, planes, tile, first, count);
        sorted.for_each_value(sorted.in_tile(tile), from, to, first, count,
                              [](const Element& in_row, Element& in_plane) { in_plane = in_row; });
      }
    });
  });
}

void planes_to_rows(const Tensor& dense, const Tensor& coords, const DenseGrid& grid,
                    const Tensor& features) {
  // A batch of rows stays in cache from one group of channels to the next.
  constexpr int kBatchRows = 1024;
  const Planes planes(grid, features.size(1));
  const RowsByCell sorted(coords, grid, planes);
  const std::span<const KeyedRow> inside = sorted.inside();
  const std::span<const KeyedRow> outside = sorted.outside();
  with_element_size(dense.element_size(), [&]<class Element>(Element) {
    const auto* from = static_cast<const Element*>(dense.const_data_ptr());
    auto* to = static_cast<Element*>(features.mutable_data_ptr());
    Chunks(std::ssize(inside), /*cost=*/2 * planes.channels).for_each([&](Chunk chunk) {
      for (int first = chunk.begin; first < chunk.end; first += kBatchRows) {
        const auto rows = inside.subspan(first, std::min(kBatchRows, chunk.end - first));
        sorted.for_each_value(rows, to, from, 0, planes.channels,
                              [](Element& in_row, const Element& in_plane) { in_row = in_plane; });
      }
    });
    Chunks(std::ssize(outside), /*cost=*/planes.channels).for_each([&](Chunk chunk) {
      for (const KeyedRow item : outside.subspan(chunk.begin, chunk.end - chunk.begin)) {
        std::memset(to + item.row * planes.channels, 0, planes.channels * sizeof(Element));
      }
    });
  });
}

}  // namespace voxops::cpu
