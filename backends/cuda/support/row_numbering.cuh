#pragma once

#include "support/dtypes.cuh"
#include "support/flag_ranks.cuh"
#include "voxops/ops/quantize/row_hash.h"

namespace voxops::cuda {

/// A matrix of 32-bit words, read `kLanes` at a time.
template <int kLanes>
struct WordRows {
  using Words = Pack<uint32_t, kLanes>;

  const Words* data;
  int64_t packs;  ///< per row

  __device__ uint64_t hash(int row) const {
    RowHash state;
    for (int64_t pack = 0; pack < packs; ++pack) {
      const Words words = data[row * packs + pack];
#pragma unroll
      for (int lane = 0; lane < kLanes; lane += 2) {
        state.add(words.lane[lane], kLanes > 1 ? words.lane[(lane + 1) % kLanes] : 0);
      }
    }
    return state.value();
  }

  __device__ bool equal(int a, int b) const {
    uint32_t difference = 0;
    for (int64_t pack = 0; pack < packs; ++pack) {
      const Words first = data[a * packs + pack];
      const Words second = data[b * packs + pack];
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        difference |= first.lane[lane] ^ second.lane[lane];
      }
    }
    return difference == 0;
  }
};

/// Numbers the distinct rows of a matrix by first occurrence, in a cooperative kernel.
///
/// An open-addressing table keeps the lowest row of each value. Slots hold row numbers and rows are
/// compared in place, so any width and any value work, and no schedule changes the result.
class RowNumbering {
 public:
  static constexpr int kSkipped = -1;

  RowNumbering(Context& context, int rows)
      : rows_(rows), slot_bits_(hash_table_bits(std::max(rows, 2))) {
    std::tie(slots_, first_, ranks_.words, ranks_.block_totals) =
        context.scratch<uint32_t, int, FlagRanks::Word, int>(
            size_t{1} << slot_bits_, rows, FlagRanks::words_for(rows + 1), kMaxTeamBlocks);
  }

  /// Returns the number of distinct rows among those that `keep` accepts. It starts with a grid
  /// barrier, so the same kernel may have written the rows. Called by the whole grid. Another grid
  /// barrier, or the end of the kernel, must come before first_of() and distinct_before().
  template <int kLanes, class Keep>
  __device__ int build(WordRows<kLanes> rows, const Keep& keep) const {
    for_each_item((int64_t{1} << slot_bits_) / 4, [&](int64_t quad) {
      reinterpret_cast<uint4*>(slots_)[quad] = {kEmpty, kEmpty, kEmpty, kEmpty};
    });
    grid_barrier();

    // Scans have many runs of equal rows. Only the first row of a run within a warp, its leader,
    // goes to the table, and the others take the leader's slot.
    const WarpShare share(rows_);
    for (int start = share.begin; start < share.end; start += kWarpSize) {
      const int row = start + lane_id();
      const bool kept = row < share.end && keep(row);
      const bool leads = !kept || lane_id() == 0 || !rows.equal(row - 1, row);
      const int slot = kept && leads ? insert(rows, row) : kSkipped;
      // The nearest leader at or below this lane has the slot. The shift drops the lanes above.
      const unsigned leaders = __ballot_sync(kFullWarp, leads) << (kWarpSize - 1 - lane_id());
      const int run_slot = __shfl_sync(kFullWarp, slot, lane_id() - __clz(leaders));
      if (row < share.end) {
        first_[row] = run_slot;
      }
    }
    grid_barrier();

    return ranks_.build(rows_ + 1, [&](int row) {
      if (row == rows_ || first_[row] == kSkipped) {
        return false;
      }
      const int first = static_cast<int>(slots_[first_[row]]);
      first_[row] = first;
      return first == row;
    });
  }

  /// The first row that equals `row`, or kSkipped.
  __device__ int first_of(int row) const { return first_[row]; }

  /// The distinct rows before `row`, for 0 <= row <= rows. For a first occurrence, its number.
  __device__ int distinct_before(int row) const { return ranks_.before(row); }

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  template <int kLanes>
  __device__ int insert(WordRows<kLanes> rows, int row) const {
    const uint32_t mask = (1U << slot_bits_) - 1;
    for (auto slot = static_cast<uint32_t>(rows.hash(row) >> (64 - slot_bits_));;
         slot = (slot + 1) & mask) {
      // A plain load comes first, so that the many points of one voxel do not queue up on an
      // atomic.
      uint32_t seen = __ldcg(slots_ + slot);
      if (seen == kEmpty) {
        seen = atomicCAS(slots_ + slot, kEmpty, row);
      }
      if (seen == kEmpty) {
        return static_cast<int>(slot);
      }
      if (rows.equal(static_cast<int>(seen), row)) {
        if (row < static_cast<int>(seen)) {
          atomicMin(slots_ + slot, row);
        }
        return static_cast<int>(slot);
      }
    }
  }

  int rows_;
  int slot_bits_;
  uint32_t* slots_;
  int* first_;  ///< each row's slot while the table is being filled, and then its first_of()
  FlagRanks ranks_;
};

}  // namespace voxops::cuda
