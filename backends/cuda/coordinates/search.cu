// The hash table of a map's rows, and the search of it that makes a neighbour table.

#include "coordinates/coordinates.h"
#include "support/dtypes.cuh"
#include "support/fill.h"
#include "support/launch.cuh"
#include "voxops/ops/coordinates/coordinate_table.h"

namespace voxops::cuda {
namespace {

/// The table of rows that have three spatial dimensions, and are aligned to 16 bytes.
using AlignedTable = CoordinateTable<std::integral_constant<int, 4>>;

/// Calls `body` with the CoordinateTable of `rows`, for a kernel that also reads `queries`. Only
/// the host can make one: in device code, nvcc compiles std::bit_width() to a wrong value.
template <class Body>
void with_table(const HashedRows& rows, const int32_t* queries, const Body& body) {
  if (rows.columns == 4 && is_aligned<int32_t>(rows.columns, {rows.coords, queries})) {
    body(AlignedTable(rows.slots, rows.coords, rows.rows.capacity, {}));
  } else {
    body(CoordinateTable(rows.slots, rows.coords, rows.rows.capacity, rows.columns));
  }
}

/// One offset, which moves queries to the cells that are searched for.
template <class Table>
class Offset {
 public:
  struct Cell : MovedRow {
    /// Whether a row could lie there. MovedRow itself sees to it that an overflow matches none.
    bool fits = true;

    __device__ bool is_row(const Table& table, int row) const { return table.holds(row, *this); }
  };

  __device__ explicit Offset(const int32_t* values) : values_(values) {}

  __device__ Cell moved(const int32_t* query) const { return {{query, values_}}; }

 private:
  const int32_t* values_;
};

/// The same for the usual rows, which one instruction loads and which stay in registers.
template <>
class Offset<AlignedTable> {
  using Row = Pack<int32_t, 4>;

 public:
  struct Cell {
    Row wrapped;
    bool fits;

    __device__ int32_t operator()(int column) const { return wrapped.lane[column]; }

    __device__ bool is_row(const AlignedTable& table, int row) const {
      const Row other = reinterpret_cast<const Row*>(table.coords())[row];
      int32_t difference = 0;
#pragma unroll
      for (int column = 0; column < 4; ++column) {
        difference |= other.lane[column] ^ wrapped.lane[column];
      }
      return difference == 0;
    }
  };

  __device__ explicit Offset(const int32_t* values) : values_{0, values[0], values[1], values[2]} {}

  __device__ Cell moved(const int32_t* query) const {
    Row row = *reinterpret_cast<const Row*>(query);
    int32_t overflows = 0;  // A sum has overflowed if its sign differs from that of both terms.
#pragma unroll
    for (int column = 1; column < 4; ++column) {
      const int32_t offset = values_.lane[column];
      const auto sum = static_cast<int32_t>(static_cast<uint32_t>(row.lane[column]) + offset);
      overflows |= (sum ^ row.lane[column]) & (sum ^ offset);
      row.lane[column] = sum;
    }
    return {.wrapped = row, .fits = overflows >= 0};
  }

 private:
  Row values_;
};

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

/// The columns of a neighbour table that one launch fills. Their offsets travel among its
/// parameters, which a CUDA graph stores when it captures the launch.
struct TableColumns {
  /// A launch copies all of its parameters, used or not. These hold a 5 x 5 x 5 kernel.
  static constexpr int kMostOffsets = 128;
  static constexpr int kMostValues = 3 * kMostOffsets;

  const int32_t* queries;
  LiveRows rows;
  int32_t* entries;  ///< of the first of these columns
  int volume;        ///< of the whole table
  int count;
  int rows_per_thread;  ///< a multiple of kSearchBatch
  int32_t offsets[kMostValues];

  /// A block takes this many rows at a time, with a thread for each of their entries.
  constexpr int lines() const { return kBlockThreads / count; }
};

/// The searches that a thread has in flight together.
constexpr int kSearchBatch = 4;
/// A thread has a bit for each of its rows.
constexpr int kMostRowsPerThread = 32;
/// The blocks that are to share a multiprocessor. Turing has no room for the threads of more
/// than 4.
constexpr int kSearchBlocks = kArchitecture >= 800 ? 5 : 4;

/// A thread keeps one offset, so neighbouring threads probe slots that share cache lines, and write
/// neighbouring entries. The first probe settles nearly every search. The others are put off until
/// the end, since each of them would hold up its whole warp.
template <class Table>
__global__ __launch_bounds__(kBlockThreads, kSearchBlocks) void search_neighbors(
    Table table, const __grid_constant__ TableColumns columns) {
  const int lines = columns.lines();
  const int line = threadIdx.x / columns.count;
  const int column = threadIdx.x % columns.count;
  if (line >= lines) {
    return;
  }
  const Offset<Table> offset(columns.offsets + column * (table.columns() - 1));
  const int first_row = blockIdx.x * columns.rows_per_thread * lines + line;
  const auto row_at = [&](int step) { return first_row + step * lines; };
  const auto cell_at = [&](int step) {
    return offset.moved(columns.queries + row_at(step) * table.columns());
  };
  const auto write = [&](int step, int32_t entry) {
    // A large table would push the slots out of the L2 cache, so it is marked as streaming.
    __stcs(columns.entries + int64_t{row_at(step)} * columns.volume + column, entry);
  };

  const int live = columns.rows.live();
  unsigned unsettled = 0;  // It has a bit for each step.
  int step = 0;
  for (; step < columns.rows_per_thread && row_at(step + kSearchBatch - 1) < live;
       step += kSearchBatch) {
    typename Offset<Table>::Cell cells[kSearchBatch];
    typename Table::Probe probes[kSearchBatch];
    uint32_t slots[kSearchBatch];
#pragma unroll
    for (int i = 0; i < kSearchBatch; ++i) {
      cells[i] = cell_at(step + i);
      probes[i] = table.probe(cells[i]);
      slots[i] = *table.slot_of(probes[i]);
    }
    int found[kSearchBatch];
#pragma unroll
    for (int i = 0; i < kSearchBatch; ++i) {
      const int candidate = table.candidate(probes[i], slots[i]);
      // Reading row 0 for a miss is cheaper than a branch, which would put the loads one after
      // another.
      found[i] = cells[i].is_row(table, max(candidate, 0)) && cells[i].fits ? candidate : -1;
      unsettled |= unsigned{found[i] < 0 && table.was_passed(slots[i])} << (step + i);
    }
#pragma unroll
    for (int i = 0; i < kSearchBatch; ++i) {
      write(step + i, found[i]);
    }
  }
  // What is left is too little for a batch, or is the padding of a counted call.
  for (; step < columns.rows_per_thread && row_at(step) < columns.rows.capacity; ++step) {
    write(step, -1);
    unsettled |= unsigned{row_at(step) < live} << step;
  }
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    step = __ffs(unsettled) - 1;
    const auto cell = cell_at(step);
    if (const int row = table.find(table.probe(cell), cell); row >= 0 && cell.fits) {
      write(step, row);
    }
  }
}

/// Many rows for each thread spread the cost of its last searches, but a thread gets more than one
/// batch only once there are enough blocks to keep the device busy to the end.
int rows_per_thread(const Context& context, const TableColumns& columns) {
  constexpr int kLeastBlocksPerProcessor = 8;
  const int batches = ceil_div(columns.rows.capacity, columns.lines() * kSearchBatch);
  const int per_block = batches / (kLeastBlocksPerProcessor * processor_count(context));
  return std::clamp(per_block * kSearchBatch, kSearchBatch, kMostRowsPerThread);
}

}  // namespace

void launch_build_table(Context& context, const HashedRows& table) {
  set_all_bits(context, table.slots, table.slot_count);
  with_table(table, /*queries=*/nullptr, [&]<class Table>(Table view) {
    launch<insert_rows<Table>>(context, "insert_rows", table.rows.capacity, view, table.rows);
  });
}

void launch_neighbor_search(Context& context, const HashedRows& table,
                            const NeighborSearch& search) {
  const int dimensions = table.columns - 1;
  const int volume = static_cast<int>(search.offsets.size()) / dimensions;
  const int rows = search.query_rows.capacity;
  if (table.rows.capacity == 0) {
    return set_all_bits(context, search.neighbors, int64_t{rows} * volume);
  }
  const int most = std::min(TableColumns::kMostValues / dimensions, TableColumns::kMostOffsets);
  for (int first = 0; first < volume; first += most) {
    TableColumns columns{.queries = search.queries,
                         .rows = search.query_rows,
                         .entries = search.neighbors + first,
                         .volume = volume,
                         .count = std::min(volume - first, most)};
    std::ranges::copy(search.offsets.subspan(first * dimensions, columns.count * dimensions),
                      columns.offsets);
    columns.rows_per_thread = rows_per_thread(context, columns);
    const Grid grid{.blocks = ceil_div(rows, columns.lines() * columns.rows_per_thread)};
    with_table(table, search.queries, [&]<class Table>(Table view) {
      launch_blocks<search_neighbors<Table>>(context, "search_neighbors", grid, view, columns);
    });
  }
}

}  // namespace voxops::cuda
