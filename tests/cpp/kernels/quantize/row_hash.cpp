// Lattices are the hardest input that a hash meets in practice, and the more so the more of their
// low bits are zero. These tests count probes, which tell a table's speed on any device.

#include "voxops/ops/quantize/row_hash.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "support.h"
#include "voxops/ops/coordinates/coordinate_table.h"

namespace voxops::test {
namespace {

constexpr int kSideBits = 5;
constexpr int kSide = 1 << kSideBits;
constexpr int kLatticeRows = kSide * kSide * kSide;

/// The rows of a cube around the origin whose points lie 2^shift apart, after columns of zeros.
template <class Integer>
std::vector<Integer> lattice(int columns, int shift) {
  std::vector<Integer> values;
  for (int row = 0; row < kLatticeRows; ++row) {
    values.insert(values.end(), columns - 3, 0);
    for (const int place : {row / kSide / kSide, row / kSide % kSide, row % kSide}) {
      values.push_back(static_cast<Integer>(place - kSide / 2) << shift);
    }
  }
  return values;
}

/// The mean probes of a row that goes into a table with linear probing. The backends hash a row in
/// words of 4 or 8 bytes.
template <class Integer>
double probes_per_row(const std::vector<Integer>& values, int columns, size_t word_bytes) {
  const int bits = hash_table_bits(kLatticeRows);
  const size_t row_bytes = columns * sizeof(Integer);
  std::vector<bool> taken(size_t{1} << bits);
  double probes = 0;
  for (int row = 0; row < kLatticeRows; ++row) {
    const auto* bytes = reinterpret_cast<const char*>(&values[row * columns]);
    RowHash hash;
    for (size_t first = 0; first < row_bytes; first += word_bytes) {
      uint64_t word = 0;
      std::memcpy(&word, bytes + first, std::min(word_bytes, row_bytes - first));
      hash.add(word);
    }
    size_t slot = hash.value() >> (64 - bits);
    for (++probes; taken[slot]; ++probes) {
      slot = (slot + 1) % taken.size();
    }
    taken[slot] = true;
  }
  return probes / kLatticeRows;
}

template <class Integer>
void expect_lattices_to_spread() {
  // Random slots need 1.5 probes for each row, until the table is half full.
  constexpr double kMostProbes = 1.6;
  for (const int columns : {3, 4, 5}) {
    for (int shift = 0; shift <= std::numeric_limits<Integer>::digits + 1 - kSideBits; ++shift) {
      const std::vector<Integer> values = lattice<Integer>(columns, shift);
      for (const size_t word_bytes : {4, 8}) {
        EXPECT_LT(probes_per_row(values, columns, word_bytes), kMostProbes)
            << columns << " columns times 2^" << shift << ", in words of " << word_bytes;
      }
    }
  }
}

TEST(RowHash, SpreadsLatticesOfInt32) {
  expect_lattices_to_spread<int32_t>();
}

TEST(RowHash, SpreadsLatticesOfInt64) {
  expect_lattices_to_spread<int64_t>();
}

TEST(CoordinateTable, SpreadsLattices) {
  using Table = CoordinateTable<int>;
  // Random slots need 1.17 probes for each row, until the table is a quarter full.
  constexpr double kMostProbes = 1.25;
  for (const int columns : {4, 5}) {
    for (int shift = 0; shift <= 32 - kSideBits; ++shift) {
      const std::vector<int32_t> coords = lattice<int32_t>(columns, shift);
      std::vector<uint32_t> slots(size_t{1} << Table::slot_bits_for(kLatticeRows), Table::kEmpty);
      const Table table(slots.data(), coords.data(), kLatticeRows, columns);
      double probes = 0;
      const auto claim = [&](uint32_t* slot, uint32_t entry) {
        ++probes;
        const bool is_empty = *slot == Table::kEmpty;
        *slot = is_empty ? entry : *slot;
        return is_empty;
      };
      for (int row = 0; row < kLatticeRows; ++row) {
        table.insert(row, claim, [](uint32_t* slot, uint32_t bit) { *slot |= bit; });
      }
      EXPECT_LT(probes / kLatticeRows, kMostProbes) << columns << " columns times 2^" << shift;
    }
  }
}

}  // namespace
}  // namespace voxops::test
