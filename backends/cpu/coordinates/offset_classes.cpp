#include "coordinates/offset_classes.h"

#include <algorithm>
#include <map>
#include <utility>

namespace voxops::cpu {

OffsetClasses::OffsetClasses(c10::ArrayRef<int32_t> offsets, c10::ArrayRef<int64_t> grid)
    : grid_(ColumnSteps::from(grid)) {
  const int64_t dimension = std::ssize(grid);
  std::map<Remainders, std::vector<int32_t>> classes;
  for (int32_t offset = 0; offset < std::ssize(offsets) / dimension; ++offset) {
    Remainders completed{};
    for (int column = 1; column <= dimension; ++column) {
      const int32_t own = remainder(offsets[offset * dimension + column - 1], column);
      completed[column] = remainder(-own, column);
    }
    classes[completed].push_back(offset);
  }
  for (auto& [completed, members] : classes) {
    remainders_.insert(remainders_.end(), completed.begin(), completed.begin() + grid_.columns);
    members_.push_back(std::move(members));
  }

  using Table = CoordinateTable<int>;
  const int64_t slot_count = int64_t{1} << Table::slot_bits_for(std::ssize(members_));
  slots_ = std::make_unique<uint32_t[]>(slot_count);
  std::fill_n(slots_.get(), slot_count, Table::kEmpty);
  const auto claim = [](uint32_t* slot, uint32_t entry) {
    const bool is_empty = *slot == Table::kEmpty;
    *slot = is_empty ? entry : *slot;
    return is_empty;
  };
  for (int number = 0; number < std::ssize(members_); ++number) {
    table(grid_.columns).insert(number, claim, [](uint32_t* slot, uint32_t bit) { *slot |= bit; });
  }
}

}  // namespace voxops::cpu
