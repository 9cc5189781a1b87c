#include "support/distinct_rows.h"

#include <cstring>

#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/row_numbering.h"
#include "support/simd.h"

namespace voxops::cpu {

using at::Tensor;

std::tuple<Tensor, Tensor> unique_rows(const Tensor& rows) {
  const auto count = static_cast<int>(rows.size(0));
  const int64_t words = rows.size(1) * rows.element_size() / 4;
  const RowNumbering numbering(static_cast<const int32_t*>(rows.const_data_ptr()), count, words,
                               /*skip_negative=*/false);
  const Tensor index = allocate({numbering.count()}, at::kLong);
  const Tensor inverse = allocate({count}, at::kLong);
  Chunks(count, /*cost=*/2)
      .for_each([&numbering, index = index.mutable_data_ptr<int64_t>(),
                 inverse = inverse.mutable_data_ptr<int64_t>()](Chunk chunk) {
        // Every row writes the next number's index, without a branch; its first occurrence is last.
        const int end_number = numbering.distinct_before(chunk.end);
        for (int row = chunk.begin; row < chunk.end; ++row) {
          inverse[row] = numbering.distinct_before(numbering.first_of(row));
          if (const int next = numbering.distinct_before(row); next < end_number) {
            index[next] = row;
          }
        }
      });
  return {index, inverse};
}

Tensor select_rows(const Tensor& rows, const Tensor& index) {
  Tensor selected = allocate({index.size(0), rows.size(1)}, rows.scalar_type());
  with_index(rows.scalar_type(), [&]<class Coord>(Coord) {
    with_width(rows.size(1), [&](auto width) {
      Chunks(index.size(0), /*cost=*/2)
          .for_each([width, from = rows.const_data_ptr<Coord>(),
                     index = index.const_data_ptr<int64_t>(),
                     to = selected.mutable_data_ptr<Coord>()](Chunk chunk) {
            for (int64_t i = chunk.begin; i < chunk.end; ++i) {
              std::memcpy(to + i * width, from + index[i] * width, width * sizeof(Coord));
            }
          });
    });
  });
  return selected;
}

}  // namespace voxops::cpu
