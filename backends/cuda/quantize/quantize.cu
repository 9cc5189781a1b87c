#include "quantize/quantize.h"

#include "support/row_numbering.cuh"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/quantize/cell.h"

namespace voxops::cuda {
namespace {

template <int kLanes>
VOXOPS_COOPERATIVE void number_rows(WordRows<kLanes> rows, RowNumbering numbering,
                                    Mailbox* mailbox) {
  post_count(mailbox, numbering.build(rows, [](int) { return true; }));
}

__global__ void write_unique(RowNumbering numbering, const uint32_t* rows, int count, int64_t words,
                             UniqueOutputs outputs) {
  for_each_item(count, [&](int64_t row) {
    const int first = numbering.first_of(row);
    const int number = numbering.distinct_before(first);
    outputs.inverse[row] = number;
    if (first != row) {
      return;
    }
    outputs.index[number] = row;
    for (int64_t word = 0; outputs.rows != nullptr && word < words; ++word) {
      static_cast<uint32_t*>(outputs.rows)[number * words + word] = rows[row * words + word];
    }
  });
}

/// Returns false if an earlier kernel reported a failure to `mailbox`.
bool find_unique(Context& context, const RowNumbering& numbering, Mailbox* mailbox,
                 const void* rows, int count, int64_t words, const AllocateUnique& allocate) {
  with_lanes<uint32_t>(words, {rows}, [&]<int kLanes>(std::integral_constant<int, kLanes>) {
    const WordRows<kLanes> packed{static_cast<const Pack<uint32_t, kLanes>*>(rows), words / kLanes};
    // Twice the usual blocks: a probe is a chain of loads, so a thread should have few rows.
    launch_cooperative<number_rows<kLanes>>(context, "number_rows", int64_t{2} * count, packed,
                                            numbering, mailbox);
  });
  const int distinct = context.wait_for_count();
  if (mailbox->failed != 0) {
    return false;
  }
  launch<write_unique>(context, "write_unique", count, numbering,
                       static_cast<const uint32_t*>(rows), count, words, allocate(distinct));
  return true;
}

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
                 const AllocateUnique& allocate) {
  const auto columns = static_cast<int>(arguments.voxel_size.size());
  const int64_t values = int64_t{arguments.count} * columns;
  Coord* cells = std::get<0>(context.scratch<Coord>(values));
  const RowNumbering numbering(context, arguments.count);
  Mailbox* mailbox = context.open_mailbox();
  with_float(arguments.type, [&]<class T>(T) {
    VoxelSizes<T> sizes{.columns = columns};
    std::copy_n(arguments.voxel_size.begin(), columns, sizes.of);
    launch<floor_points<T, Coord>>(context, "floor_points", values,
                                   static_cast<const T*>(arguments.points), values, sizes, cells,
                                   mailbox);
  });
  return find_unique(context, numbering, mailbox, cells, arguments.count,
                     columns * sizeof(Coord) / 4, allocate);
}

__global__ void floor_coordinates(const int32_t* coords, int64_t values,
                                  const __grid_constant__ ColumnSteps steps, int32_t* cells,
                                  Mailbox* mailbox) {
  bool all_fit = true;
  for_each_item(values,
                [&](int64_t i) { all_fit &= steps.floor(i % steps.columns, coords[i], cells[i]); });
  report_failure_unless(all_fit, mailbox);
}

__global__ void copy_first_labels(LabelArguments arguments) {
  for_each_item(arguments.voxels, [&](int64_t voxel) {
    const int64_t first = arguments.index[voxel];
    const bool exists = first >= 0 && first < arguments.points;
    arguments.voxel_labels[voxel] = exists ? arguments.labels[first] : arguments.ignore_label;
  });
}

/// Threads that race on a voxel all write the same value.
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

void launch_unique_rows(Context& context, const void* rows, int count, int64_t words,
                        const AllocateUnique& allocate) {
  find_unique(context, RowNumbering(context, count), context.open_mailbox(), rows, count, words,
              allocate);
}

bool launch_quantize_points(Context& context, const QuantizeArguments& arguments,
                            const AllocateUnique& allocate) {
  return arguments.int64_cells ? quantize_to<int64_t>(context, arguments, allocate)
                               : quantize_to<int32_t>(context, arguments, allocate);
}

bool launch_coarsen(Context& context, const int32_t* coords, int count, const ColumnSteps& steps,
                    const AllocateUnique& allocate) {
  const int64_t values = int64_t{count} * steps.columns;
  int32_t* cells = std::get<0>(context.scratch<int32_t>(values));
  const RowNumbering numbering(context, count);
  Mailbox* mailbox = context.open_mailbox();
  launch<floor_coordinates>(context, "floor_coordinates", values, coords, values, steps, cells,
                            mailbox);
  return find_unique(context, numbering, mailbox, cells, count, steps.columns, allocate);
}

void launch_voxel_labels(Context& context, const LabelArguments& arguments) {
  launch<copy_first_labels>(context, "copy_first_labels", arguments.voxels, arguments);
  launch<ignore_disputed_labels>(context, "ignore_disputed_labels", arguments.points, arguments);
}

}  // namespace voxops::cuda
