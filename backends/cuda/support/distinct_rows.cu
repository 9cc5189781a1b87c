#include "support/distinct_rows.h"
#include "support/row_numbering.cuh"

namespace voxops::cuda {
namespace {

template <int kLanes>
VOXOPS_COOPERATIVE_DENSE void number_rows(WordRows<kLanes> rows, LiveRows count,
                                          RowNumbering numbering, Mailbox* mailbox) {
  post_count(mailbox, numbering.shrunk_to(count.live()).build(rows, [](int) { return true; }));
}

/// Writes the outputs, which have room for `capacity` distinct rows. In a counted call, zeros fill
/// the spare rows and the padding of `inverse`, and no entry of `inverse` reaches the capacity.
template <int kLanes>
__global__ void write_unique(WordRows<kLanes> rows, LiveRows count, RowNumbering numbering,
                             int capacity, DistinctOutputs outputs) {
  using Words = typename WordRows<kLanes>::Words;
  const int live = count.live();
  const auto write_row = [&](int number, int64_t row, bool exists) {
    outputs.index[number] = row;
    for (int64_t pack = 0; outputs.rows != nullptr && pack < rows.packs; ++pack) {
      static_cast<Words*>(outputs.rows)[number * rows.packs + pack] =
          exists ? rows.at(row, pack) : Words{};
    }
  };
  for_each_item(count.capacity, [&](int64_t row) {
    if (row >= live) {
      outputs.inverse[row] = 0;
      return;
    }
    const int first = numbering.first_of(row);
    const int number = numbering.distinct_before(first);
    outputs.inverse[row] = min(number, capacity - 1);
    if (first == row && number < capacity) {
      write_row(number, row, /*exists=*/true);
    }
  });
  const int found = numbering.distinct_before(live);
  for_each_item(capacity - found,
                [&](int spare) { write_row(found + spare, 0, /*exists=*/false); });
}

template <int kLanes>
bool launch_in_packs(Context& context, const WordMatrix& matrix, const AllocateDistinct& allocate,
                     const FillMatrix& fill) {
  const WordRows<kLanes> rows{.data = static_cast<const Pack<uint32_t, kLanes>*>(matrix.data),
                              .packs = matrix.words / kLanes};
  const RowNumbering numbering(context, matrix.rows.capacity);
  Mailbox* mailbox = context.open_mailbox();
  if (fill) {
    fill(mailbox);
  }
  // Counting each row twice asks for twice the usual blocks. A probe of the hash table is a chain
  // of dependent loads, so a thread should have few rows.
  launch_cooperative<number_rows<kLanes>>(context, "number_rows", int64_t{2} * matrix.rows.capacity,
                                          rows, matrix.rows, numbering, mailbox);
  const std::optional<int> distinct = context.rows_to_allocate();
  if (!distinct) {
    return false;
  }
  launch<write_unique<kLanes>>(context, "write_unique", std::max(matrix.rows.capacity, *distinct),
                               rows, matrix.rows, numbering, *distinct, allocate(*distinct));
  return true;
}

}  // namespace

bool launch_distinct_rows(Context& context, const WordMatrix& matrix,
                          const AllocateDistinct& allocate, const FillMatrix& fill) {
  bool succeeded = false;
  with_lanes<uint32_t>(matrix.words, {matrix.data},
                       [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                         succeeded = launch_in_packs<kLanes>(context, matrix, allocate, fill);
                       });
  return succeeded;
}

}  // namespace voxops::cuda
