#include "coordinates/offset_classes.h"

#include <algorithm>
#include <vector>

#include "support/upload.h"

namespace voxops::cuda {

OffsetClasses classify_offsets(Context& context, std::span<const int32_t> offsets,
                               const ColumnSteps& grid) {
  const auto classes = offsets_by_remainders(offsets, grid);
  const int axes = grid.columns - 1;
  OffsetClasses result{};
  result.grid = grid;
  result.volume = static_cast<int>(offsets.size() / axes);
  result.classes = static_cast<int>(classes.size());

  // The four arrays lie one after another, so that they travel together.
  const int origins_at = result.volume * grid.columns;
  const int remainders_at = origins_at + result.volume;
  const int starts_at = remainders_at + result.classes * axes;
  std::vector<int32_t> words(starts_at + result.classes + 1);
  int number = 0;
  int move = 0;
  for (const auto& [remainders, members] : classes) {
    for (const int offset : members) {
      std::copy_n(&offsets[offset * axes], axes, &words[move * grid.columns + 1]);
      words[origins_at + move++] = offset;
    }
    std::copy_n(&remainders[1], axes, &words[remainders_at + number * axes]);
    ++number;
    words[starts_at + number] = move;
    result.largest_class = std::max(result.largest_class, static_cast<int>(members.size()));
  }

  result.moves = upload(context, words);
  result.origins = result.moves + origins_at;
  result.remainders = result.moves + remainders_at;
  result.starts = result.moves + starts_at;
  return result;
}

}  // namespace voxops::cuda
