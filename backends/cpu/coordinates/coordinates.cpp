#include <algorithm>
#include <atomic>

#include "support/distinct_rows.h"
#include "support/fill.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/coordinates/column_steps.h"
#include "voxops/ops/coordinates/coordinate_table.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

template <class Width>
CoordinateTable<Width> table_of(const Tensor& coords, const Tensor& slots, Width columns) {
  return {static_cast<uint32_t*>(slots.data_ptr()), coords.const_data_ptr<int32_t>(),
          static_cast<int>(coords.size(0)), columns};
}

std::vector<Tensor> search_plan(const Tensor& coords) {
  const int bits = CoordinateTable<int64_t>::slot_bits_for(coords.size(0));
  const Tensor slots = all_bits_set(int64_t{1} << (bits - 1), 2);
  with_width(coords.size(1), [&]<class Width>(Width columns) {
    Chunks(coords.size(0), /*cost=*/10)
        .for_each([table = table_of(coords, slots, columns)](Chunk chunk) {
          for (int row = chunk.begin; row < chunk.end; ++row) {
            table.insert(
                row,
                [](uint32_t* slot, uint32_t entry) {
                  uint32_t empty = CoordinateTable<Width>::kEmpty;
                  return std::atomic_ref(*slot).compare_exchange_strong(empty, entry);
                },
                [](uint32_t* slot, uint32_t bit) { std::atomic_ref(*slot).fetch_or(bit); });
          }
        });
  });
  return {slots};
}

Tensor neighbor_search(const Tensor& coords, at::TensorList plan, const Tensor& queries,
                       at::ArrayRef<int32_t> offsets) {
  const int64_t volume = std::ssize(offsets) / (coords.size(1) - 1);
  Tensor neighbors = allocate({queries.size(0), volume}, at::kInt);
  with_width(coords.size(1), [&]<class Width>(Width columns) {
    Chunks(queries.size(0), /*cost=*/8 * volume)
        .for_each([=, table = table_of(coords, plan[0], columns),
                   queries = queries.const_data_ptr<int32_t>(), offsets = offsets.data(),
                   found = neighbors.mutable_data_ptr<int32_t>()](Chunk chunk) {
          // A batch is hashed before it is probed, so that its cache misses overlap.
          constexpr int64_t kBatch = 32;
          typename CoordinateTable<Width>::Probe probes[kBatch];
          for (int64_t row = chunk.begin; row < chunk.end; ++row) {
            for (int64_t first = 0; first < volume; first += kBatch) {
              const int64_t count = std::min(kBatch, volume - first);
              const auto moved = [&](int64_t i) {
                return MovedRow{queries + row * columns, offsets + (first + i) * (columns - 1)};
              };
              for (int64_t i = 0; i < count; ++i) {
                probes[i] = table.probe(moved(i));
                prefetch(table.slot_of(probes[i]));
              }
              for (int64_t i = 0; i < count; ++i) {
                found[row * volume + first + i] = table.find(probes[i], moved(i));
              }
            }
          }
        });
  });
  return neighbors;
}

Tensor reverse_neighbors(const Tensor& neighbors, int64_t rows) {
  const int64_t volume = neighbors.size(1);
  Tensor reverse = all_bits_set(rows, volume);
  Chunks(neighbors.size(0), /*cost=*/2 * volume)
      .for_each([=, from = neighbors.const_data_ptr<int32_t>(),
                 to = reverse.mutable_data_ptr<int32_t>()](Chunk chunk) {
        int32_t decoy = 0;
        for (int row = chunk.begin; row < chunk.end; ++row) {
          for (int64_t offset = 0; offset < volume; ++offset) {
            const int64_t source = from[row * volume + offset];
            const bool exists = (source >= 0) & (source < rows);
            *select(exists, to + select<int64_t>(exists, source * volume + offset, 0), &decoy) =
                row;
          }
        }
      });
  return reverse;
}

std::tuple<Tensor, Tensor> coarsen(const Tensor& coords, at::IntArrayRef stride) {
  const Tensor cells = allocate(coords.sizes(), at::kInt);
  std::atomic<bool> all_fit = true;
  Chunks(coords.size(0), /*cost=*/8)
      .for_each([&all_fit, steps = ColumnSteps::from(stride),
                 from = coords.const_data_ptr<int32_t>(),
                 to = cells.mutable_data_ptr<int32_t>()](Chunk chunk) {
        bool fit = true;
        for (int64_t row = chunk.begin; row < chunk.end; ++row) {
          for (int column = 0; column < steps.columns; ++column) {
            const int64_t i = row * steps.columns + column;
            fit &= steps.floor(column, from[i], to[i]);
          }
        }
        if (!fit) {
          all_fit = false;
        }
      });
  if (!all_fit) {
    fail_coordinate_overflow();
  }
  auto [index, inverse] = unique_rows(cells);
  return {select_rows(cells, index), inverse};
}

}  // namespace

REGISTER_DEVICE_IMPL(coarsen_impl, CPU, Threaded<coarsen>::run);
REGISTER_DEVICE_IMPL(search_plan_impl, CPU, Threaded<search_plan>::run);
REGISTER_DEVICE_IMPL(neighbor_search_impl, CPU, Threaded<neighbor_search>::run);
REGISTER_DEVICE_IMPL(reverse_neighbors_impl, CPU, Threaded<reverse_neighbors>::run);

}  // namespace voxops::cpu
