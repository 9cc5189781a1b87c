// An expansion adds each row to those offsets that take it onto the grid, and numbers the distinct
// sums. Each sum then gives one entry of the table, which thus needs no search.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>
#include <vector>

#include "coordinates/offset_classes.h"
#include "support/fill.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/row_numbering.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// A move is a row and an offset whose sum lies on the grid. Moves are numbered by row and then by
/// offset.
class Moves {
 public:
  template <class Width>
  Moves(const Tensor& coords, Width columns, at::ArrayRef<int32_t> offsets, at::IntArrayRef grid)
      : classes_(offsets, grid),
        chunks_(coords.size(0), /*cost=*/10 + std::ssize(offsets)),
        offsets_of_(coords.size(0)),
        starts_(chunks_.count_before([this, columns, offsets_of = offsets_of_.data(),
                                      rows = coords.const_data_ptr<int32_t>()](int64_t row) {
          offsets_of[row] = classes_.offsets_for(rows + row * columns, columns);
          return offsets_of[row].size();
        })) {}

  int count() const { return starts_.back(); }

  /// Threads call body(move, row, offset) for each move.
  template <class Body>
  void for_each(const Body& body) const {
    chunks_.for_each([body, starts = starts_.data(), offsets_of = offsets_of_.data()](Chunk chunk) {
      int move = starts[chunk.number];
      for (int row = chunk.begin; row < chunk.end; ++row) {
        for (const int32_t offset : offsets_of[row]) {
          body(move++, row, offset);
        }
      }
    });
  }

 private:
  OffsetClasses classes_;
  Chunks chunks_;
  Buffer<std::span<const int32_t>> offsets_of_;  ///< for each row, its class
  std::vector<int> starts_;                      ///< for each chunk, the moves before it
};

/// The values that each column of a sum may take: those of the extent, or else all of int32.
struct SumBounds {
  int64_t low;
  int64_t end[1 + kMaxDimensions];

  explicit SumBounds(at::IntArrayRef extent) : low(extent.empty() ? INT32_MIN : 0) {
    std::ranges::fill(end, int64_t{INT32_MAX} + 1);
    std::ranges::copy(extent, end);
  }

  bool contain(int64_t value, int column) const { return (value >= low) & (value < end[column]); }
};

/// The sum of each move. One outside `extent` gets a negative last column, by which RowNumbering
/// skips it. Without an extent, one outside int32 is an error.
template <class Width>
Buffer<int32_t> sums_of(const Moves& moves, const Tensor& coords, Width columns,
                        at::ArrayRef<int32_t> offsets, at::IntArrayRef extent) {
  Buffer<int32_t> sums(int64_t{moves.count()} * columns);
  std::atomic<bool> overflowed = false;
  moves.for_each([&overflowed, columns, bounds = SumBounds(extent), clips = !extent.empty(),
                  rows = coords.const_data_ptr<int32_t>(), offsets = offsets.data(),
                  to = sums.data()](int64_t move, int64_t row, int64_t offset) {
    const MovedRow moved{.query = rows + row * columns, .offset = offsets + offset * (columns - 1)};
    int32_t* sum = to + move * columns;
    bool inside = true;
    for (int column = 0; column < columns; ++column) {
      const int64_t value = moved(column);
      inside &= bounds.contain(value, column);
      sum[column] = static_cast<int32_t>(value);
    }
    if (!inside && clips) {
      sum[columns - 1] = -1;
    } else if (!inside) {
      overflowed = true;
    }
  });
  if (overflowed) {
    fail_coordinate_overflow();
  }
  return sums;
}

/// A copy of each distinct sum, in the order of their numbers.
template <class Width>
Tensor distinct_sums(const int32_t* sums, int count, Width columns, const RowNumbering& numbering) {
  Tensor rows = allocate({numbering.count(), columns}, at::kInt);
  Chunks(count, /*cost=*/2)
      .for_each([=, &numbering, to = rows.mutable_data_ptr<int32_t>()](Chunk chunk) {
        // Every sum is copied to the next free row, without a branch. The one that belongs there
        // comes last.
        const int end_number = numbering.distinct_before(chunk.end);
        for (int i = chunk.begin; numbering.distinct_before(i) < end_number; ++i) {
          std::memcpy(to + int64_t{numbering.distinct_before(i)} * columns,
                      sums + int64_t{i} * columns, columns * sizeof(int32_t));
        }
      });
  return rows;
}

Tensor table_of_moves(const Moves& moves, const RowNumbering& numbering, int64_t volume) {
  check_table_size(numbering.count(), volume);
  Tensor table = all_bits_set(numbering.count(), volume);
  moves.for_each([&numbering, volume, skipped = moves.count(),
                  entries = table.mutable_data_ptr<int32_t>()](int move, int row, int offset) {
    if (const int first = numbering.first_of(move); first != skipped) {
      entries[numbering.distinct_before(first) * volume + offset] = row;
    }
  });
  return table;
}

std::tuple<Tensor, Tensor> expand(const Tensor& coords, at::ArrayRef<int32_t> offsets,
                                  at::IntArrayRef grid, at::IntArrayRef extent, bool with_table) {
  const int64_t volume = std::ssize(offsets) / std::ssize(grid);
  return with_width(coords.size(1), [&](auto columns) -> std::tuple<Tensor, Tensor> {
    const Moves moves(coords, columns, offsets, grid);
    const Buffer<int32_t> sums = sums_of(moves, coords, columns, offsets, extent);
    const RowNumbering numbering(sums.data(), moves.count(), columns,
                                 /*skip_negative=*/!extent.empty());
    return {distinct_sums(sums.data(), moves.count(), columns, numbering),
            with_table ? table_of_moves(moves, numbering, volume) : Tensor()};
  });
}

}  // namespace

REGISTER_DEVICE_IMPL(expand_impl, CPU, Threaded<expand>::run);

}  // namespace voxops::cpu
