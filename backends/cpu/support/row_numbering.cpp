#include "support/row_numbering.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "support/parallel.h"
#include "support/simd.h"
#include "voxops/ops/quantize/row_hash.h"

namespace voxops::cpu {
namespace {

constexpr uint32_t kEmpty = UINT32_MAX;

/// An open-addressing table, shared by all threads, that keeps the lowest row of each value.
/// An entry is a row number under as many bits of its hash as fit, which spares most comparisons.
///
/// Whether a row is new cannot be predicted, so rows go through in batches, and each step sorts
/// them into the next steps' lists without a branch. The batch's cache misses overlap as well.
template <class Width>
class LowestRowTable {
 public:
  LowestRowTable(uint32_t* slots, const int32_t* words, int rows, Width width, int32_t* earlier)
      : slots_(slots),
        words_(words),
        earlier_(earlier),
        width_(width),
        rows_(rows),
        slot_bits_(hash_table_bits(rows)),
        row_mask_(std::bit_ceil(static_cast<uint32_t>(rows) + 1) - 1) {}

  void insert(Chunk chunk, bool skip_negative) const {
    Probe probes[kBatch];
    Probe matches[kBatch];
    for (int begin = chunk.begin; begin < chunk.end; begin += kBatch) {
      int count = start_probes(begin, std::min(begin + kBatch, chunk.end), skip_negative, probes);
      while (count > 0) {
        const auto [going_on, matched] = probe_once(probes, count, matches);
        count = going_on;
        for (int i = 0; i < matched; ++i) {
          if (!merge(matches[i])) {
            probes[count++] = advanced(matches[i]);
          }
        }
      }
    }
  }

 private:
  static constexpr int kBatch = 256;

  struct alignas(8) Probe {
    uint32_t slot;
    uint32_t entry;
  };

  const int32_t* words_of(int64_t row) const { return words_ + row * width_; }
  int row_in(uint32_t entry) const { return static_cast<int>(entry & row_mask_); }

  /// Two neighbouring words of a row, or its last one.
  uint64_t pair_at(int row, int64_t word) const {
    uint64_t pair = 0;
    if (word + 1 < width_) {
      std::memcpy(&pair, words_of(row) + word, sizeof(pair));
    } else {
      pair = static_cast<uint32_t>(words_of(row)[word]);
    }
    return pair;
  }

  bool equal(int a, int b) const {
    uint64_t difference = 0;
    for (int64_t word = 0; word < width_; word += 2) {
      difference |= pair_at(a, word) ^ pair_at(b, word);
    }
    return difference == 0;
  }

  Probe first_probe(int row) const {
    RowHash hash;
    for (int64_t word = 0; word < width_; word += 2) {
      hash.add(pair_at(row, word));
    }
    const uint64_t slot_and_tag = hash.value() >> (32 - slot_bits_);
    return {.slot = static_cast<uint32_t>(slot_and_tag >> 32),
            .entry = (static_cast<uint32_t>(slot_and_tag) & ~row_mask_) | row};
  }

  Probe advanced(Probe probe) const {
    return {.slot = (probe.slot + 1) & ((1U << slot_bits_) - 1), .entry = probe.entry};
  }

  /// Scans often repeat the row before, and only the first of such a run needs the table.
  int start_probes(int begin, int end, bool skip_negative, Probe* probes) const {
    int count = 0;
    for (int row = begin, run_start = begin; row < end; ++row) {
      run_start = select(equal(std::max(row - 1, begin), row), run_start, row);
      const int first = select(skip_negative & (words_of(row)[width_ - 1] < 0), rows_, run_start);
      const Probe probe = first_probe(row);
      earlier_[row] = first;
      probes[count] = probe;
      prefetch_to_write(slots_ + probe.slot);
      count += static_cast<int>(first == row);
    }
    return count;
  }

  /// Each probe claims its slot, or meets its own tag, or moves on. Returns how many stay in
  /// `probes` and how many went to `matches`.
  std::pair<int, int> probe_once(Probe* probes, int count, Probe* matches) const {
    int going_on = 0;
    int matched = 0;
    uint32_t decoy = 0;
    for (int i = 0; i < count; ++i) {
      const Probe probe = probes[i];
      // Writing to a full slot, even in vain, would take its cache line from the other threads.
      uint32_t* slot = slots_ + probe.slot;
      uint32_t seen = std::atomic_ref(*slot).load(std::memory_order_relaxed);
      decoy = seen;
      std::atomic_ref(*select(seen == kEmpty, slot, &decoy))
          .compare_exchange_strong(seen, probe.entry);
      const bool occupied = seen != kEmpty;
      const bool same_tag = (seen ^ probe.entry) <= row_mask_;
      matches[matched] = probe;
      matched += static_cast<int>(occupied & same_tag);
      probes[going_on] = advanced(probe);
      going_on += static_cast<int>(occupied & !same_tag);
    }
    return {going_on, matched};
  }

  /// Returns false if the slot holds another value after all.
  bool merge(Probe probe) const {
    const std::atomic_ref slot(slots_[probe.slot]);
    uint32_t seen = slot.load(std::memory_order_acquire);
    if (!equal(row_in(seen), row_in(probe.entry))) {
      return false;
    }
    while (probe.entry < seen && !slot.compare_exchange_weak(seen, probe.entry)) {
    }
    // The loser now points at the winner. Only this thread saw it lose.
    earlier_[row_in(std::max(seen, probe.entry))] = row_in(std::min(seen, probe.entry));
    return true;
  }

  uint32_t* slots_;
  const int32_t* words_;
  int32_t* earlier_;
  Width width_;
  int rows_;
  int slot_bits_;
  uint32_t row_mask_;
};

}  // namespace

RowNumbering::RowNumbering(const int32_t* words, int rows, int64_t width, bool skip_negative)
    : earlier_(rows + 1), distinct_before_(rows + 1) {
  const int64_t slot_count = int64_t{1} << hash_table_bits(rows);
  const Buffer<uint32_t> table(slot_count);
  uint32_t* slots = table.data();
  Chunks(slot_count / 2, /*cost=*/1).for_each([=](Chunk pairs) {
    std::fill_n(slots + 2 * int64_t{pairs.begin}, 2 * int64_t{pairs.end - pairs.begin}, kEmpty);
  });
  with_width(width, [&](auto fixed_width) {
    Chunks(rows, /*cost=*/8).for_each([&](Chunk chunk) {
      vectorized([=, table = LowestRowTable(slots, words, rows, fixed_width, earlier_.data())] {
        table.insert(chunk, skip_negative);
      });
    });
  });
  earlier_.data()[rows] = rows;
  count_first_occurrences(rows);
}

void RowNumbering::count_first_occurrences(int rows) {
  const int32_t* earlier = earlier_.data();
  int32_t* distinct_before = distinct_before_.data();
  const Chunks chunks(rows, /*cost=*/1);
  const std::vector<int> starts = chunks.count_before([=](int row) { return earlier[row] == row; });
  chunks.for_each([=, &starts](Chunk chunk) {
    int seen = starts[chunk.number];
    for (int row = chunk.begin; row < chunk.end; ++row) {
      distinct_before[row] = seen;
      seen += static_cast<int>(earlier[row] == row);
    }
  });
  count_ = distinct_before[rows] = starts.back();
}

}  // namespace voxops::cpu
