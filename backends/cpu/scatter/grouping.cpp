#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/radix_sort.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/scatter/sort_key.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;
using LimbRanges = std::array<LimbRange, kMaxLimbs>;

constexpr int kLookAhead = 48;

template <class Coord, class Width>
struct Rows {
  const Coord* data;
  int count;
  Width columns;

  const Coord* operator[](int64_t row) const { return data + row * columns; }
  int limbs() const { return static_cast<int>(columns) * kLimbsPerColumn<Coord>; }
};

template <class Coord, class Width>
LimbRanges limb_ranges(Rows<Coord, Width> rows) {
  LimbRanges all;
  all.fill(LimbRange::none());
  const Chunks chunks(rows.count, /*cost=*/1);
  std::vector<LimbRanges> partial(chunks.count());
  chunks.for_each([&](Chunk chunk) {
    vectorized([&] {
      LimbRanges ranges = all;
      for (int row = chunk.begin; row < chunk.end; ++row) {
        for (int limb = 0; limb < rows.limbs(); ++limb) {
          constexpr int kParts = kLimbsPerColumn<Coord>;
          ranges[limb].include(rows[row][limb / kParts], limb % kParts);
        }
      }
      partial[chunk.number] = ranges;
    });
  });
  for (const LimbRanges& ranges : partial) {
    for (int limb = 0; limb < rows.limbs(); ++limb) {
      all[limb].include(ranges[limb]);
    }
  }
  return all;
}

struct SortedRows {
  int kept;             ///< the rows with no negative entry, which come first
  bool keys_are_whole;  ///< equal keys mean equal rows
};

template <class Coord, class Width>
SortedRows sort_rows(Rows<Coord, Width> rows, RadixSorter& sorter) {
  const LimbRanges ranges = limb_ranges(rows);
  KeyWord word{};
  int words = 0;
  for (int end_limb = rows.limbs(); end_limb > 0; end_limb = word.first_limb, ++words) {
    word.plan(ranges.data(), rows.limbs(), end_limb);
    Chunks(rows.count, /*cost=*/1).for_each([&](Chunk chunk) {
      vectorized([=, items = sorter.items()] {
        if (words == 0) {
          for (int row = chunk.begin; row < chunk.end; ++row) {
            items[row] = {.key = word.of(rows[row], rows.columns), .row = row};
          }
          return;
        }
        for (int i = chunk.begin; i < chunk.end; ++i) {
          items[i].key = word.of(rows[items[i].row], rows.columns);
        }
      });
    });
    sorter.sort(word.bits);
  }
  const KeyedRow* items = sorter.items();
  const KeyedRow* dropped = std::partition_point(
      items, items + rows.count, [&](KeyedRow item) { return item.key != word.dropped; });
  return {.kept = static_cast<int>(dropped - items), .keys_are_whole = words == 1};
}

/// Rekeys sorted items so that neighbours have equal keys exactly when their rows are equal.
template <class Coord, class Width>
void distinguish_neighbours(Rows<Coord, Width> rows, KeyedRow* items, int count) {
  const Chunks chunks(count);
  chunks.for_each([=](Chunk chunk) {
    for (int i = chunk.begin; i < chunk.end; ++i) {
      const Coord* row = rows[items[i].row];
      items[i].key = !std::equal(row, row + rows.columns, rows[items[std::max(i - 1, 0)].row]);
    }
  });
  const std::vector<int> changes = chunks.count_before([=](int i) { return items[i].key != 0; });
  chunks.for_each([=, &changes](Chunk chunk) {
    uint32_t key = changes[chunk.number];
    for (int i = chunk.begin; i < chunk.end; ++i) {
      items[i].key = key += items[i].key;
    }
  });
}

template <class Coord, class Width>
std::tuple<Tensor, Tensor, Tensor, Tensor> group_rows(Rows<Coord, Width> rows) {
  RadixSorter sorter(rows.count);
  const SortedRows sorted = sort_rows(rows, sorter);
  const KeyedRow* items = sorter.items();
  if (!sorted.keys_are_whole) {
    distinguish_neighbours(rows, sorter.items(), sorted.kept);
  }
  const auto starts_voxel = [=](int i) { return i == 0 || items[i - 1].key != items[i].key; };
  const Chunks chunks(sorted.kept);
  const std::vector<int> voxels_before = chunks.count_before(starts_voxel);
  const int voxels = voxels_before.back();

  const Tensor voxel_coords = allocate({voxels, rows.columns}, c10::CppTypeToScalarType<Coord>());
  const Tensor point_to_voxel = allocate({rows.count}, at::kInt);
  const Tensor order = allocate({rows.count}, at::kInt);
  const Tensor offsets = allocate({voxels + 1}, at::kInt);
  int32_t* voxel_of = point_to_voxel.mutable_data_ptr<int32_t>();
  int32_t* point_at = order.mutable_data_ptr<int32_t>();
  int32_t* start_of = offsets.mutable_data_ptr<int32_t>();
  chunks.for_each([=, &voxels_before, cells = voxel_coords.mutable_data_ptr<Coord>()](Chunk chunk) {
    const int first = voxels_before[chunk.number];
    const int end = voxels_before[chunk.number + 1];
    // Every position writes the next voxel's start, without a branch; the right one is last.
    for (int i = chunk.begin, next = first; i < chunk.end; ++i) {
      if (next < end) {
        start_of[next] = i;
      }
      next += static_cast<int>(starts_voxel(i));
      prefetch_to_write(voxel_of + items[std::min(i + kLookAhead, chunk.end - 1)].row);
      point_at[i] = items[i].row;
      voxel_of[items[i].row] = next - 1;
    }
    for (int64_t voxel = first; voxel < end; ++voxel) {
      prefetch(rows[point_at[start_of[std::min<int64_t>(voxel + kLookAhead, end - 1)]]]);
      std::memcpy(cells + voxel * rows.columns, rows[point_at[start_of[voxel]]],
                  rows.columns * sizeof(Coord));
    }
  });
  start_of[voxels] = sorted.kept;
  Chunks(rows.count - sorted.kept, /*cost=*/1).for_each([&](Chunk dropped) {
    for (int i = sorted.kept + dropped.begin; i < sorted.kept + dropped.end; ++i) {
      point_at[i] = items[i].row;
      voxel_of[items[i].row] = -1;
    }
  });
  return {voxel_coords, point_to_voxel, order, offsets};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> group_points(const Tensor& coords) {
  return with_index(coords.scalar_type(), [&]<class Coord>(Coord) {
    return with_width(coords.size(1), [&]<class Width>(Width columns) {
      return group_rows(Rows<Coord, Width>{coords.const_data_ptr<Coord>(),
                                           static_cast<int>(coords.size(0)), columns});
    });
  });
}

std::tuple<Tensor, Tensor> group_by_index(const Tensor& point_to_voxel, int64_t voxels) {
  const auto count = static_cast<int>(point_to_voxel.size(0));
  const auto dropped = static_cast<uint32_t>(voxels);
  RadixSorter sorter(count);
  Chunks(count, /*cost=*/1)
      .for_each([=, items = sorter.items(),
                 voxel_of = point_to_voxel.const_data_ptr<int32_t>()](Chunk chunk) {
        for (int row = chunk.begin; row < chunk.end; ++row) {
          items[row] = {.key = std::min(static_cast<uint32_t>(voxel_of[row]), dropped), .row = row};
        }
      });
  sorter.sort(static_cast<int>(std::bit_width(dropped)));

  const Tensor order = allocate({count}, at::kInt);
  const Tensor offsets = allocate({voxels + 1}, at::kInt);
  const KeyedRow* items = sorter.items();
  int32_t* start_of = offsets.mutable_data_ptr<int32_t>();
  // Position i starts every voxel after the key before it, up to its own.
  const auto first_started_at = [=](int i) { return i == 0 ? 0 : items[i - 1].key + 1; };
  Chunks(count, /*cost=*/2)
      .for_each([=, point_at = order.mutable_data_ptr<int32_t>()](Chunk chunk) {
        const uint32_t end = first_started_at(chunk.end);
        for (int i = chunk.begin; i < chunk.end; ++i) {
          point_at[i] = items[i].row;
          if (uint32_t voxel = first_started_at(i); voxel < end) {
            do {  // Once at least, to spare a branch: the voxel's true start overwrites this.
              start_of[voxel] = i;
            } while (++voxel <= items[i].key);
          }
        }
      });
  std::fill(start_of + first_started_at(count), start_of + voxels + 1, count);
  return {order, offsets};
}

}  // namespace

REGISTER_DEVICE_IMPL(group_points_impl, CPU, Threaded<group_points>::run);
REGISTER_DEVICE_IMPL(group_by_index_impl, CPU, Threaded<group_by_index>::run);

}  // namespace voxops::cpu
