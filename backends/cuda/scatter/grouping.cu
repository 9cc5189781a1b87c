#include "scatter/grouping.h"

#include "support/flag_ranks.cuh"
#include "support/radix_sort.cuh"
#include "voxops/ops/scatter/sort_key.h"

namespace voxops::cuda {
namespace {

/// Leaves the range of each limb (see sort_key.h), over all rows, in every block's `ranges`. Called
/// by the whole grid; a __syncthreads() must come before `ranges` is read.
template <class Coord>
__device__ void find_limb_ranges(const Coord* coords, int points, int columns,
                                 LimbRange* block_ranges, LimbRange* ranges) {
  constexpr int kParts = kLimbsPerColumn<Coord>;
  const int limbs = columns * kParts;
  if (threadIdx.x < limbs) {
    ranges[threadIdx.x] = LimbRange::none();
  }
  __syncthreads();

  // Blocks step by whole rows, so that loads coalesce and each thread stays in one limb.
  const int rows_per_step = kTeamThreads / limbs;
  const int limb = threadIdx.x % limbs;
  const int first = threadIdx.x / limbs;
  LimbRange range = LimbRange::none();
  if (first < rows_per_step) {
#pragma unroll 8
    for (int64_t row = blockIdx.x * rows_per_step + first; row < points;
         row += gridDim.x * rows_per_step) {
      range.include(coords[row * columns + limb / kParts], limb % kParts);
    }
  }
  atomicMin(&ranges[limb].low, range.low);
  atomicMax(&ranges[limb].high, range.high);
  __syncthreads();
  if (threadIdx.x < limbs) {
    block_ranges[blockIdx.x * limbs + threadIdx.x] = ranges[threadIdx.x];
  }
  grid_barrier();

  for (int block = first; first < rows_per_step && block < gridDim.x; block += rows_per_step) {
    range.include(block_ranges[block * limbs + limb]);
  }
  atomicMin(&ranges[limb].low, range.low);
  atomicMax(&ranges[limb].high, range.high);
}

/// Sorts the rows, and flags in `starts` the position at which each voxel starts. The dropped rows
/// sort last, and count as one more voxel, whose start is the end of the real ones. If no row is
/// dropped, that start is the position after the last row. `kept_points` receives it.
template <class Coord>
VOXOPS_COOPERATIVE_DENSE void sort_and_group(GroupArguments arguments, RadixSorter sorter,
                                             LimbRange* block_ranges, FlagRanks starts,
                                             int* kept_points, Mailbox* mailbox) {
  __shared__ LimbRange ranges[kMaxLimbs];
  __shared__ KeyWord word;
  const auto* coords = static_cast<const Coord*>(arguments.coords);
  const int points = arguments.points;
  const int columns = arguments.columns;
  const int limbs = columns * kLimbsPerColumn<Coord>;
  const auto row_at = [=](int64_t row) { return coords + row * columns; };
  find_limb_ranges(coords, points, columns, block_ranges, ranges);

  // A key that is wider than one word is sorted a word at a time, the least significant first.
  int words = 0;
  for (int end_limb = limbs; end_limb > 0; end_limb = word.first_limb, ++words) {
    __syncthreads();
    if (threadIdx.x == 0) {
      word.plan(ranges, limbs, end_limb);
    }
    __syncthreads();
    KeyedRow* items = sorter.items();
    WarpShare(points).for_each_converged(
        [&](int position) {
          const int row = words == 0 ? position : items[position].row;
          return KeyedRow{.key = word.of(row_at(row), columns), .row = row};
        },
        [&](int position, bool exists, KeyedRow item) {
          if (exists) {
            items[position] = item;
          }
        });
    sorter.sort(word.bits);
  }

  const KeyedRow* items = sorter.items();
  const auto starts_voxel = [&](int position) {
    if (position == 0) {
      return true;
    }
    const KeyedRow previous = items[position - 1];
    const KeyedRow item = position < points ? items[position] : KeyedRow{.key = word.dropped};
    bool differs = previous.key != item.key;
    for (int column = 0; words > 1 && item.key != word.dropped && column < columns; ++column) {
      differs |= row_at(previous.row)[column] != row_at(item.row)[column];
    }
    return differs;
  };
  const int voxels = starts.build(points + 1, starts_voxel) - 1;
  post_count(mailbox, voxels);

  WarpShare(points + 1).for_each([&](int position) {
    const int voxel = starts.before(position) + starts.flagged(position) - 1;
    if (voxel == voxels && starts.flagged(position)) {
      *kept_points = position;
    }
    if (position < points) {
      const int row = items[position].row;
      arguments.order[position] = row;
      arguments.point_to_voxel[row] = voxel < voxels ? voxel : -1;
    }
  });
}

/// Writes each voxel's coordinates and offset. The outputs have room for `capacity` voxels, and
/// those after the last one found are left empty, with zeros for coordinates.
template <class Coord>
__global__ void write_voxels(GroupArguments arguments, FlagRanks starts, const int* kept_points,
                             int capacity, VoxelOutputs outputs) {
  const int64_t columns = arguments.columns;
  Coord* coords = static_cast<Coord*>(outputs.coords);
  const int found = starts.before(*kept_points);
  for_each_item(arguments.points + 1, [&](int64_t position) {
    const int64_t voxel = starts.before(position);
    if (!starts.flagged(position) || voxel > capacity) {
      return;
    }
    outputs.offsets[voxel] = position;
    if (voxel < min(found, capacity)) {
      const Coord* from =
          static_cast<const Coord*>(arguments.coords) + arguments.order[position] * columns;
      for (int column = 0; column < columns; ++column) {
        coords[voxel * columns + column] = from[column];
      }
    }
  });
  for_each_item(capacity - found, [&](int64_t spare) {
    outputs.offsets[found + spare + 1] = *kept_points;
    for (int column = 0; column < columns; ++column) {
      coords[(found + spare) * columns + column] = 0;
    }
  });
}

template <class Coord>
void group_points_of(Context& context, const GroupArguments& arguments,
                     const std::function<VoxelOutputs(int)>& allocate) {
  const int points = arguments.points;
  const RadixSorter sorter(context, points);
  const auto [block_ranges, words, block_totals, kept_points] =
      context.scratch<LimbRange, FlagRanks::Word, int, int>(
          team_blocks(points) * arguments.columns * kLimbsPerColumn<Coord>,
          FlagRanks::words_for(points + 1), kMaxTeamBlocks, 1);
  const FlagRanks starts{.words = words, .block_totals = block_totals};
  launch_cooperative<sort_and_group<Coord>>(context, "sort_and_group", points, arguments, sorter,
                                            block_ranges, starts, kept_points,
                                            context.open_mailbox());
  const int voxels = context.posted_rows();
  launch<write_voxels<Coord>>(context, "write_voxels", std::max(points + 1, voxels), arguments,
                              starts, kept_points, voxels, allocate(voxels));
}

/// Each lane fills [begin, end) of `data` with its `value`. Called by the whole warp, which fills a
/// long range together.
__device__ void fill_ranges(int32_t* data, uint32_t begin, uint32_t end, int32_t value) {
  const bool is_long = end - begin > kWarpSize;
  for (uint32_t i = begin; !is_long && i < end; ++i) {
    data[i] = value;
  }
  for (unsigned lanes = __ballot_sync(kFullWarp, is_long); lanes != 0; lanes &= lanes - 1) {
    const auto theirs = [&](auto mine) { return __shfl_sync(kFullWarp, mine, __ffs(lanes) - 1); };
    const uint32_t their_end = theirs(end);
    const int32_t their_value = theirs(value);
    for (uint32_t i = theirs(begin) + lane_id(); i < their_end; i += kWarpSize) {
      data[i] = their_value;
    }
  }
}

/// The row at a sorted position, and the voxels that start there. All zeros names no voxel.
struct Boundary {
  int row;
  uint32_t first_voxel;
  uint32_t end_voxel;
};

/// Sorts the rows by their voxel, with the dropped ones last, and writes `order` and `offsets`.
VOXOPS_COOPERATIVE void sort_by_index(GroupByIndexArguments arguments, RadixSorter sorter) {
  const int points = arguments.points;
  const auto dropped = static_cast<uint32_t>(arguments.voxels);
  WarpShare(points).for_each([&](int row) {
    // As an unsigned number, a negative voxel is out of range too.
    const auto voxel = static_cast<uint32_t>(arguments.point_to_voxel[row]);
    sorter.items()[row] = {.key = min(voxel, dropped), .row = row};
  });
  // Sorting at least one bit gives the grid barrier that the reads below need.
  const int key_bits = 32 - __clz(dropped | 1);
  sorter.sort(key_bits);

  // Where the key changes, a voxel starts. So do the empty voxels between the two keys.
  const KeyedRow* items = sorter.items();
  const auto load = [&](int position) {
    const KeyedRow item = position < points ? items[position] : KeyedRow{.key = dropped};
    return Boundary{.row = item.row,
                    .first_voxel = position == 0 ? 0 : items[position - 1].key + 1,
                    .end_voxel = item.key + 1};
  };
  const auto store = [&](int position, bool /*exists*/, Boundary boundary) {
    if (position < points) {
      arguments.order[position] = boundary.row;
    }
    fill_ranges(arguments.offsets, boundary.first_voxel, boundary.end_voxel, position);
  };
  WarpShare(points + 1).for_each_converged(load, store);
}

}  // namespace

void launch_group_points(Context& context, const GroupArguments& arguments,
                         const std::function<VoxelOutputs(int)>& allocate) {
  if (arguments.int64_coords) {
    group_points_of<int64_t>(context, arguments, allocate);
  } else {
    group_points_of<int32_t>(context, arguments, allocate);
  }
}

void launch_group_by_index(Context& context, const GroupByIndexArguments& arguments) {
  launch_cooperative<sort_by_index>(context, "sort_by_index", arguments.points, arguments,
                                    RadixSorter(context, arguments.points));
}

}  // namespace voxops::cuda
