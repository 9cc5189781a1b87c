#include "support/distinct_rows.h"
#include "support/row_numbering.cuh"

namespace voxops::cuda {
namespace {

template <int kLanes>
VOXOPS_COOPERATIVE_DENSE void number_rows(WordRows<kLanes> rows, RowNumbering numbering,
                                          Mailbox* mailbox) {
  post_count(mailbox, numbering.build(rows, [](int) { return true; }));
}

__global__ void write_unique(RowNumbering numbering, const uint32_t* rows, int count, int64_t words,
                             DistinctOutputs outputs) {
  for_each_item(count, [&](int64_t row) {
    const int first = numbering.first_of(row);
    const int number = numbering.distinct_before(first);
    outputs.inverse[row] = number;
    if (first != row) {
      return;
    }
    outputs.index[number] = row;
    for (int64_t word = 0; outputs.rows != nullptr && word < words; ++word) {
      static_cast<uint32_t*>(outputs.rows)[number * words + word] = rows[row * words + word];
    }
  });
}

}  // namespace

bool launch_distinct_rows(Context& context, const WordMatrix& matrix,
                          const AllocateDistinct& allocate, const FillMatrix& fill) {
  const RowNumbering numbering(context, matrix.rows);
  Mailbox* mailbox = context.open_mailbox();
  if (fill) {
    fill(mailbox);
  }
  const auto number = [&]<int kLanes>(std::integral_constant<int, kLanes>) {
    const WordRows<kLanes> rows{.data = static_cast<const Pack<uint32_t, kLanes>*>(matrix.data),
                                .packs = matrix.words / kLanes};
    // Counting each row twice asks for twice the usual blocks. A probe of the hash table is a chain
    // of dependent loads, so a thread should have few rows.
    launch_cooperative<number_rows<kLanes>>(context, "number_rows", int64_t{2} * matrix.rows, rows,
                                            numbering, mailbox);
  };
  with_lanes<uint32_t>(matrix.words, {matrix.data}, number);
  const int distinct = context.wait_for_count();
  if (mailbox->failed != 0) {
    return false;
  }
  launch<write_unique>(context, "write_unique", matrix.rows, numbering,
                       static_cast<const uint32_t*>(matrix.data), matrix.rows, matrix.words,
                       allocate(distinct));
  return true;
}

}  // namespace voxops::cuda
