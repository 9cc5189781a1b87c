#pragma once

#include <bit>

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

  __device__ Words at(int row, int64_t pack) const { return data[row * packs + pack]; }
};

/// Numbers the distinct rows of a matrix by first occurrence, in a cooperative kernel.
///
/// An open-addressing table keeps the lowest row of each value. Slots hold row numbers and rows are
/// compared in place, so any width and any value work, and no schedule changes the result. The
/// bits above the row hold a tag from the hash, so a slot with another value rarely costs a
/// comparison.
class RowNumbering {
 public:
  static constexpr int kSkipped = -1;

  /// Allocates a table that will be at most half full.
  RowNumbering(Context& context, int rows)
      : RowNumbering(context, rows, 1U << hash_table_bits(std::max(rows, 2))) {}

  /// `slot_count` is a multiple of 4 above `rows`, and at most 2^31.
  RowNumbering(Context& context, int rows, uint32_t slot_count)
      : rows_(rows),
        row_mask_(std::bit_ceil(static_cast<uint32_t>(rows) + 1) - 1),
        slot_count_(slot_count) {
    std::tie(slots_, first_, ranks_.words, ranks_.block_totals) =
        context.scratch<uint32_t, int, FlagRanks::Word, int>(
            slot_count, rows, FlagRanks::words_for(rows + 1), kMaxTeamBlocks);
  }

  /// A numbering of fewer rows in the same memory, for a kernel that counts its rows itself. What
  /// it builds can be queried through this object too.
  __device__ RowNumbering shrunk_to(int rows, uint32_t slot_count) const {
    RowNumbering smaller = *this;
    smaller.rows_ = rows;
    smaller.slot_count_ = slot_count;
    return smaller;
  }

  /// A numbering of fewer rows that keeps all of the slots.
  __device__ RowNumbering shrunk_to(int rows) const { return shrunk_to(rows, slot_count_); }

  /// Returns the number of distinct rows among those that `keep` accepts. It starts with a grid
  /// barrier, so the same kernel may have written the rows. Called by the whole grid. Another grid
  /// barrier, or the end of the kernel, must come before first_of() and distinct_before().
  ///
  /// `rows` is a WordRows, or has its `Words`, `packs` and at(), and computes its values.
  template <class Rows, class Keep>
  __device__ int build(const Rows& rows, const Keep& keep) const {
    for_each_item(slot_count_ / 4, [&](int64_t quad) {
      reinterpret_cast<uint4*>(slots_)[quad] = {kEmpty, kEmpty, kEmpty, kEmpty};
    });
    grid_barrier();

    // Scans have many runs of equal rows. Only the first row of a run within a warp, its leader,
    // goes to the table, and the others take the leader's slot.
    const WarpShare share(rows_);
    for (int start = share.begin; start < share.end; start += kWarpSize) {
      const int row = start + lane_id();
      const bool is_kept = row < share.end && keep(row);
      const bool follows_kept = (__ballot_sync(kFullWarp, is_kept) << 1 >> lane_id() & 1) != 0;
      const bool leads = !is_kept || !follows_kept || !equal(rows, row - 1, row);
      const int slot = is_kept && leads ? insert(rows, row) : kSkipped;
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
      const int first = row_in(slots_[first_[row]]);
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

  template <class Rows>
  static constexpr int kLanesOf = sizeof(typename Rows::Words) / sizeof(uint32_t);

  template <class Rows>
  __device__ static uint64_t hash(const Rows& rows, int row) {
    constexpr int kLanes = kLanesOf<Rows>;
    RowHash state;
    for (int64_t pack = 0; pack < rows.packs; ++pack) {
      const auto words = rows.at(row, pack);
#pragma unroll
      for (int lane = 0; lane < kLanes; lane += 2) {
        state.add(words.lane[lane], kLanes > 1 ? words.lane[(lane + 1) % kLanes] : 0);
      }
    }
    return state.value();
  }

  template <class Rows>
  __device__ static bool equal(const Rows& rows, int a, int b) {
    uint32_t difference = 0;
    for (int64_t pack = 0; pack < rows.packs; ++pack) {
      const auto first = rows.at(a, pack);
      const auto second = rows.at(b, pack);
#pragma unroll
      for (int lane = 0; lane < kLanesOf<Rows>; ++lane) {
        difference |= first.lane[lane] ^ second.lane[lane];
      }
    }
    return difference == 0;
  }

  template <class Rows>
  __device__ int insert(const Rows& rows, int row) const {
    const uint64_t hashed = hash(rows, row);
    const uint32_t entry = (static_cast<uint32_t>(hashed) & ~row_mask_) | row;
    // The upper half of the product scales the hash to [0, slot_count_).
    for (uint32_t slot = __umulhi(static_cast<uint32_t>(hashed >> 32), slot_count_);;
         slot = slot + 1 < slot_count_ ? slot + 1 : 0) {
      // A plain load comes first, so that the many points of one voxel do not queue up on an
      // atomic.
      uint32_t seen = __ldcg(slots_ + slot);
      if (seen == kEmpty) {
        seen = atomicCAS(slots_ + slot, kEmpty, entry);
      }
      if (seen == kEmpty) {
        return static_cast<int>(slot);
      }
      if ((seen ^ entry) <= row_mask_ && equal(rows, row_in(seen), row)) {
        if (entry < seen) {
          atomicMin(slots_ + slot, entry);
        }
        return static_cast<int>(slot);
      }
    }
  }

  __device__ int row_in(uint32_t entry) const { return static_cast<int>(entry & row_mask_); }

  int rows_;
  uint32_t row_mask_;  ///< the bits of an entry that hold its row, which never sets them all
  uint32_t slot_count_;
  uint32_t* slots_;
  int* first_;  ///< each row's slot while the table is being filled, and then its first_of()
  FlagRanks ranks_;
};

}  // namespace voxops::cuda
