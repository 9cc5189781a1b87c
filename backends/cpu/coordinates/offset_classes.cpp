#include "coordinates/offset_classes.h"

#include <algorithm>
#include <utility>

namespace voxops::cpu {

OffsetClasses::OffsetClasses(c10::ArrayRef<int32_t> offsets, c10::ArrayRef<int64_t> grid)
    : grid_(ColumnSteps::from(grid)) {
  for (auto& [needed, members] : offsets_by_remainders(offsets, grid_)) {
    remainders_.insert(remainders_.end(), needed.begin(), needed.begin() + grid_.columns);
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
