#include "coordinates/coordinates.h"
#include "support/fill.h"
#include "support/team.cuh"
#include "voxops/ops/coordinates/coordinate_table.h"

namespace voxops::cuda {
namespace {

/// A thread floors one value. The mailbox is marked as failed if any result leaves int32.
__global__ void floor_coordinates(const int32_t* coords, LiveRows rows,
                                  const __grid_constant__ ColumnSteps steps, int32_t* cells,
                                  Mailbox* mailbox) {
  bool all_fit = true;
  for_each_item(int64_t{rows.live()} * steps.columns,
                [&](int64_t i) { all_fit &= steps.floor(i % steps.columns, coords[i], cells[i]); });
  report_failure_unless(all_fit, mailbox);
}

/// Calls `body` with the CoordinateTable of `rows`. For three spatial dimensions its number of
/// columns is a compile-time constant, so that its loops unroll.
template <class Body>
void with_table(const HashedRows& rows, const Body& body) {
  if (rows.columns == 4) {
    body(CoordinateTable(rows.slots, rows.coords, rows.rows.capacity,
                         std::integral_constant<int, 4>{}));
  } else {
    body(CoordinateTable(rows.slots, rows.coords, rows.rows.capacity, rows.columns));
  }
}

template <class Table>
__global__ void insert_rows(Table table, LiveRows rows) {
  for_each_item(rows.live(), [&](int64_t row) {
    table.insert(
        row,
        [](uint32_t* slot, uint32_t entry) {
          return atomicCAS(slot, Table::kEmpty, entry) == Table::kEmpty;
        },
        [](uint32_t* slot, uint32_t bit) { atomicOr(slot, bit); });
  });
}

constexpr int kSearchesPerThread = 4;

/// Neighbouring threads take neighbouring offsets, whose slots share cache lines. A thread has the
/// first probes of several searches in flight. Those settle nearly all searches, and the few that
/// they leave unsettled are repeated in full, one at a time.
template <class Table>
__global__ void search_neighbors(Table table, NeighborSearch arguments) {
  // Items count from the block's first row, so that they fit in 32 bits.
  const unsigned volume = arguments.volume;
  const int64_t block_start = int64_t{blockIdx.x} * kBlockThreads * kSearchesPerThread;
  const int64_t first_row = block_start / volume;
  const unsigned first = block_start - first_row * volume + threadIdx.x;
  const auto items_before = [&](int row) {
    return static_cast<unsigned>(std::clamp<int64_t>((row - first_row) * volume, 0, INT32_MAX));
  };
  const unsigned end = items_before(arguments.query_rows.live());
  const int32_t* queries = arguments.queries + first_row * table.columns();
  int32_t* neighbors = arguments.neighbors + first_row * volume;
  // The padding of a counted call gets gaps.
  if (constexpr unsigned kSpan = kSearchesPerThread * kBlockThreads; first + kSpan > end) {
    const unsigned padded_end = min(items_before(arguments.query_rows.capacity), first + kSpan);
    for (unsigned item = first; item < padded_end; item += kBlockThreads) {
      neighbors[item] = -1;  // The live ones among them are written again below.
    }
    if (first >= end) {
      return;
    }
  }
  const auto columns = static_cast<unsigned>(table.columns());
  const auto moved_row = [&](unsigned item) {
    const unsigned row = item / volume;
    return MovedRow{queries + row * columns,
                    arguments.offsets + (item - row * volume) * (columns - 1)};
  };

  MovedRow moved[kSearchesPerThread];
  typename Table::Probe probes[kSearchesPerThread];
  uint32_t entries[kSearchesPerThread];
#pragma unroll
  for (int i = 0; i < kSearchesPerThread; ++i) {
    moved[i] = moved_row(min(first + i * kBlockThreads, end - 1));
    probes[i] = table.probe(moved[i]);
    entries[i] = *table.slot_of(probes[i]);
  }
  int found[kSearchesPerThread];
  unsigned unsettled = 0;
#pragma unroll
  for (int i = 0; i < kSearchesPerThread; ++i) {
    const int row = table.candidate(probes[i], entries[i]);
    // Reading row 0 for a miss is cheaper than a branch, which would put the loads one after
    // another.
    found[i] = table.holds(max(row, 0), moved[i]) ? row : -1;
    unsettled |= unsigned{found[i] < 0 && table.was_passed(entries[i])} << i;
  }
#pragma unroll
  for (int i = 0; i < kSearchesPerThread; ++i) {
    if (const unsigned item = first + i * kBlockThreads; item < end) {
      neighbors[item] = found[i];
    }
  }
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    if (const unsigned item = first + (__ffs(unsettled) - 1) * kBlockThreads; item < end) {
      const MovedRow wanted = moved_row(item);
      neighbors[item] = table.find(table.probe(wanted), wanted);
    }
  }
}

__global__ void reverse_neighbors(ReverseArguments arguments) {
  for_each_item(arguments.entries, [&](int64_t item) {
    if (const int source = arguments.neighbors[item];
        source >= 0 && source < arguments.reverse_rows) {
      const int64_t row = item / arguments.volume;
      arguments.reverse[item + (source - row) * arguments.volume] = row;
    }
  });
}

}  // namespace

bool launch_coarsen(Context& context, const int32_t* coords, LiveRows rows,
                    const ColumnSteps& steps, const AllocateDistinct& allocate) {
  const int64_t values = int64_t{rows.capacity} * steps.columns;
  int32_t* cells = std::get<0>(context.scratch<int32_t>(values));
  const auto fill_cells = [&](Mailbox* mailbox) {
    launch<floor_coordinates>(context, "floor_coordinates", values, coords, rows, steps, cells,
                              mailbox);
  };
  return launch_distinct_rows(context, {.data = cells, .rows = rows, .words = steps.columns},
                              allocate, fill_cells);
}

void launch_build_table(Context& context, const HashedRows& table) {
  set_all_bits(context, table.slots, table.slot_count);
  with_table(table, [&]<class Table>(Table view) {
    launch<insert_rows<Table>>(context, "insert_rows", table.rows.capacity, view, table.rows);
  });
}

void launch_neighbor_search(Context& context, const HashedRows& table,
                            const NeighborSearch& arguments) {
  const int64_t searches = int64_t{arguments.query_rows.capacity} * arguments.volume;
  if (table.rows.capacity == 0) {
    set_all_bits(context, arguments.neighbors, searches);
    return;
  }
  with_table(table, [&]<class Table>(Table view) {
    launch<search_neighbors<Table>>(context, "search_neighbors",
                                    ceil_div(searches, kSearchesPerThread), view, arguments);
  });
}

void launch_reverse_neighbors(Context& context, const ReverseArguments& arguments) {
  set_all_bits(context, arguments.reverse, arguments.reverse_rows * arguments.volume);
  launch<reverse_neighbors>(context, "reverse_neighbors", arguments.entries, arguments);
}

}  // namespace voxops::cuda
