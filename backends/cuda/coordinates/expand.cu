// A *candidate* is a row together with an offset that moves it onto the grid. One kernel lists the
// candidates, by row and then by offset, and numbers their distinct sums. Another writes the
// outputs. A candidate takes one word, and its sum is computed wherever it is needed.

#include <bit>
#include <cub/warp/warp_scan.cuh>

#include "coordinates/expand.h"
#include "coordinates/offset_classes.h"
#include "support/fill.h"
#include "support/row_numbering.cuh"

namespace voxops::cuda {
namespace {

/// The values that each column of a sum may have: those of the extent, or else all of int32.
struct SumBounds {
  int32_t lowest;
  int32_t highest[1 + kMaxDimensions];
  bool clips;  ///< whether a sum outside them is dropped; if not, it is a failure

  explicit SumBounds(std::span<const int64_t> extent)
      : lowest(extent.empty() ? INT32_MIN : 0), clips(!extent.empty()) {
    std::ranges::fill(highest, INT32_MAX);
    std::ranges::transform(extent, highest, [](int64_t size) {
      return static_cast<int32_t>(std::max<int64_t>(size, 0) - 1);
    });
  }
};

/// The candidates, in scratch memory with room for the largest class of offsets in every row.
class CandidateList {
 public:
  CandidateList(Context& context, LiveRows rows, const OffsetClasses& offsets)
      : rows_(rows),
        capacity_(rows.capacity * offsets.largest_class),
        move_bits_(static_cast<int>(std::bit_width(std::max<unsigned>(offsets.volume, 1) - 1))) {
    std::tie(entries_, size_, block_totals_) =
        context.scratch<uint32_t, int, int>(capacity_, 1, kMaxTeamBlocks);
  }

  int capacity() const { return capacity_; }

  /// Lists the candidates and returns their number. Called by the whole grid. A grid barrier must
  /// come before the queries below.
  __device__ int build(const int32_t* coords, const OffsetClasses& offsets) const {
    using Scan = cub::WarpScan<int>;
    __shared__ Scan::TempStorage scan_storage[kTeamWarps];
    const auto moves_of = [&](int row) {
      return offsets.moves_for(coords + int64_t{row} * offsets.grid.columns);
    };

    const WarpShare share(rows_.live());
    int of_lane = 0;
    share.for_each([&](int row) { of_lane += moves_of(row).count; });
    const TeamSum sum = sum_over_warps(sum_in_warp(of_lane), block_totals_);
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      *size_ = sum.all;
    }

    int listed = sum.earlier;
    for (int start = share.begin; start < share.end; start += kWarpSize) {
      const int row = start + lane_id();
      const OffsetClasses::Range moves = row < share.end ? moves_of(row) : OffsetClasses::Range{};
      int in_lanes_below = 0;
      int in_all_lanes = 0;
      Scan(scan_storage[warp_id()]).ExclusiveSum(moves.count, in_lanes_below, in_all_lanes);
      for (int i = 0; i < moves.count; ++i) {
        entries_[listed + in_lanes_below + i] = row << move_bits_ | (moves.first + i);
      }
      listed += in_all_lanes;
      __syncwarp();  // The next turn uses the scan's storage again.
    }
    return sum.all;
  }

  __device__ int size() const { return *size_; }
  __device__ int row_of(int candidate) const { return entries_[candidate] >> move_bits_; }
  __device__ int move_of(int candidate) const {
    return entries_[candidate] & ((1U << move_bits_) - 1);
  }

 private:
  LiveRows rows_;
  int capacity_;
  int move_bits_;
  /// Each has its row in the high bits, and its move in the lowest `move_bits_`. Both fit in 31
  /// bits, since rows times offsets is at most kMaxRows.
  uint32_t* entries_;
  int* size_;
  int* block_totals_;
};

/// The candidates' sums, as the rows that RowNumbering takes. `Count` is an int, or a constant that
/// lets the loops over a row's packs unroll.
template <int kLanes, class Count>
struct CandidateSums {
  using Words = Pack<uint32_t, kLanes>;

  CandidateList list;
  const int32_t* coords;
  const int32_t* moves;
  Count packs;  ///< per row

  /// A sum wraps around if it leaves int32.
  __device__ Words at(int candidate, int pack) const {
    const auto [row, move] = terms(candidate, pack);
    Words sum;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      sum.lane[lane] = static_cast<uint32_t>(int64_t{row.lane[lane]} + move.lane[lane]);
    }
    return sum;
  }

  __device__ bool lies_within(int candidate, const SumBounds& bounds) const {
    bool inside = true;
    for (int pack = 0; pack < packs; ++pack) {
      const auto [row, move] = terms(candidate, pack);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const int64_t sum = int64_t{row.lane[lane]} + move.lane[lane];
        inside &= sum >= bounds.lowest && sum <= bounds.highest[pack * kLanes + lane];
      }
    }
    return inside;
  }

 private:
  using Columns = Pack<int32_t, kLanes>;

  struct Terms {
    Columns row;
    Columns move;
  };

  __device__ Terms terms(int candidate, int pack) const {
    const int64_t row = list.row_of(candidate);
    const int move = list.move_of(candidate);
    return {.row = reinterpret_cast<const Columns*>(coords)[row * packs + pack],
            .move = reinterpret_cast<const Columns*>(moves)[move * packs + pack]};
  }
};

/// The slots of a table that is at most two thirds full. It is usually far emptier, since several
/// candidates have the same sum, and a small table stays in cache.
constexpr uint32_t slots_for_candidates(int candidates) {
  return (candidates + candidates / 2 + 4) / 4 * 4;
}

/// Lists the candidates, numbers their distinct sums within `bounds`, and posts how many those are.
template <class Sums>
VOXOPS_COOPERATIVE_DENSE void number_sums(const __grid_constant__ Sums sums,
                                          const __grid_constant__ OffsetClasses offsets,
                                          const __grid_constant__ SumBounds bounds,
                                          RowNumbering numbering, Mailbox* mailbox) {
  const int candidates = sums.list.build(sums.coords, offsets);
  bool all_inside = true;
  const auto is_inside = [&](int candidate) {
    const bool inside = sums.lies_within(candidate, bounds);
    all_inside &= inside;
    return inside;
  };
  const int distinct =
      numbering.shrunk_to(candidates, slots_for_candidates(candidates)).build(sums, is_inside);
  if (!bounds.clips) {
    report_failure_unless(all_inside, mailbox);
    grid_barrier();
  }
  post_count(mailbox, distinct);
}

/// Writes the distinct sums, and then zeros up to `capacity` rows. If a table is wanted, it already
/// holds gaps, and the rows of `coords` are distinct. No two candidates then have both the same sum
/// and the same offset, so none race for an entry.
template <class Sums>
__global__ void write_sums(Sums sums, OffsetClasses offsets, RowNumbering numbering, int capacity,
                           ExpandOutputs outputs) {
  auto* rows = reinterpret_cast<Sums::Words*>(outputs.rows);
  const int64_t found = numbering.distinct_before(sums.list.size());
  for_each_item((capacity - found) * sums.packs,
                [&](int64_t pack) { rows[found * sums.packs + pack] = {}; });
  for_each_item(sums.list.size(), [&](int candidate) {
    const int first = numbering.first_of(candidate);
    if (first == RowNumbering::kSkipped) {
      return;
    }
    const int64_t number = numbering.distinct_before(first);
    if (number >= capacity) {
      return;
    }
    if (outputs.table != nullptr) {
      const int offset = offsets.origins[sums.list.move_of(candidate)];
      outputs.table[number * offsets.volume + offset] = sums.list.row_of(candidate);
    }
    if (first == candidate) {
      for (int pack = 0; pack < sums.packs; ++pack) {
        rows[number * sums.packs + pack] = sums.at(candidate, pack);
      }
    }
  });
}

template <int kLanes, class Count>
bool expand_in_packs(Context& context, const ExpandArguments& arguments, Count packs,
                     const AllocateExpanded& allocate) {
  using Sums = CandidateSums<kLanes, Count>;
  const OffsetClasses offsets = classify_offsets(context, arguments.offsets, arguments.grid);
  const Sums sums{.list = CandidateList(context, arguments.rows, offsets),
                  .coords = arguments.coords,
                  .moves = offsets.moves,
                  .packs = packs};
  const int capacity = sums.list.capacity();
  const RowNumbering numbering(context, capacity, slots_for_candidates(capacity));
  Mailbox* mailbox = context.open_mailbox();
  // As in launch_distinct_rows(), twice the usual blocks leave each thread few probes to wait for.
  launch_cooperative<number_sums<Sums>>(context, "number_sums", int64_t{2} * capacity, sums,
                                        offsets, SumBounds(arguments.extent), numbering, mailbox);
  const std::optional<int> distinct = context.rows_to_allocate();
  if (!distinct) {
    return false;
  }

  const ExpandOutputs outputs = allocate(*distinct);
  if (outputs.table != nullptr) {
    set_all_bits(context, outputs.table, int64_t{*distinct} * offsets.volume);
  }
  // Only the device knows the number of candidates. With this many threads, none has more of them
  // than one row can have.
  launch<write_sums<Sums>>(context, "write_sums", std::max(arguments.rows.capacity, *distinct),
                           sums, offsets, numbering, *distinct, outputs);
  return true;
}

}  // namespace

bool launch_expand(Context& context, const ExpandArguments& arguments,
                   const AllocateExpanded& allocate) {
  // With three spatial dimensions a row is a single pack.
  const int columns = arguments.grid.columns;
  return columns == 4 && is_aligned<int32_t>(columns, {arguments.coords})
             ? expand_in_packs<4>(context, arguments, std::integral_constant<int, 1>{}, allocate)
             : expand_in_packs<1>(context, arguments, columns, allocate);
}

}  // namespace voxops::cuda
