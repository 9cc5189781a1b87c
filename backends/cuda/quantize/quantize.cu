#include "quantize/quantize.h"

#include "support/dtypes.cuh"
#include "support/team.cuh"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/quantize/cell.h"

namespace voxops::cuda {
namespace {

template <class T>
struct VoxelSizes {
  Real<T> of[kMaxColumns];
  int columns;
};

template <class T, class Coord>
__global__ void floor_points(const T* points, int64_t values,
                             const __grid_constant__ VoxelSizes<T> sizes, Coord* cells,
                             Mailbox* mailbox) {
  bool all_fit = true;
  for_each_item(values, [&](int64_t i) {
    all_fit &= floor_to_cell<Coord, Real<T>>(points[i], sizes.of[i % sizes.columns], cells[i]);
  });
  report_failure_unless(all_fit, mailbox);
}

template <class Coord>
bool quantize_to(Context& context, const QuantizeArguments& arguments,
                 const AllocateDistinct& allocate) {
  const auto columns = static_cast<int>(arguments.voxel_size.size());
  const int64_t values = int64_t{arguments.count} * columns;
  Coord* cells = std::get<0>(context.scratch<Coord>(values));
  const auto fill_cells = [&](Mailbox* mailbox) {
    with_float(arguments.type, [&]<class T>(T) {
      VoxelSizes<T> sizes{.columns = columns};
      std::copy_n(arguments.voxel_size.begin(), columns, sizes.of);
      launch<floor_points<T, Coord>>(context, "floor_points", values,
                                     static_cast<const T*>(arguments.points), values, sizes, cells,
                                     mailbox);
    });
  };
  constexpr int64_t kWordsPerValue = std::is_same_v<Coord, int64_t> ? 2 : 1;
  const WordMatrix matrix{
      .data = cells, .rows = {.capacity = arguments.count}, .words = columns * kWordsPerValue};
  return launch_distinct_rows(context, matrix, allocate, fill_cells);
}

__global__ void copy_first_labels(LabelArguments arguments) {
  for_each_item(arguments.voxels, [&](int64_t voxel) {
    const int64_t first = arguments.index[voxel];
    const bool exists = first >= 0 && first < arguments.points;
    arguments.voxel_labels[voxel] = exists ? arguments.labels[first] : arguments.ignore_label;
  });
}

/// Gives `ignore_label` to each voxel that has a point with another label than its first. Threads
/// that race on a voxel all write that same value, so the schedule does not change the result.
__global__ void ignore_disputed_labels(LabelArguments arguments) {
  for_each_item(arguments.points, [&](int64_t point) {
    if (const int64_t voxel = arguments.inverse[point]; voxel >= 0 && voxel < arguments.voxels) {
      const int64_t seen = __ldcg(arguments.voxel_labels + voxel);
      if (seen != arguments.labels[point] && seen != arguments.ignore_label) {
        arguments.voxel_labels[voxel] = arguments.ignore_label;
      }
    }
  });
}

}  // namespace

bool launch_quantize_points(Context& context, const QuantizeArguments& arguments,
                            const AllocateDistinct& allocate) {
  return arguments.int64_cells ? quantize_to<int64_t>(context, arguments, allocate)
                               : quantize_to<int32_t>(context, arguments, allocate);
}

void launch_voxel_labels(Context& context, const LabelArguments& arguments) {
  launch<copy_first_labels>(context, "copy_first_labels", arguments.voxels, arguments);
  launch<ignore_disputed_labels>(context, "ignore_disputed_labels", arguments.points, arguments);
}

}  // namespace voxops::cuda
