#include "coordinates/coordinates.h"
#include "support/dtypes.cuh"
#include "support/fill.h"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

/// A thread floors one row. The mailbox is marked as failed if any result leaves int32.
template <int kLanes>
__global__ void floor_coordinates(const int32_t* coords, LiveRows rows,
                                  const __grid_constant__ ColumnSteps steps, int32_t* cells,
                                  Mailbox* mailbox) {
  using Values = Pack<int32_t, kLanes>;
  bool all_fit = true;
  for_each_item(rows.live(), [&](int64_t row) {
    for (int column = 0; column < steps.columns; column += kLanes) {
      const int64_t place = row * steps.columns + column;
      Values values = *reinterpret_cast<const Values*>(coords + place);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        all_fit &= steps.floor(column + lane, values.lane[lane], values.lane[lane]);
      }
      *reinterpret_cast<Values*>(cells + place) = values;
    }
  });
  report_failure_unless(all_fit, mailbox);
}

__global__ void reverse_neighbors(ReverseArguments arguments) {
  for_each_item(arguments.entries, [&](int64_t item) {
    if (const int source = arguments.neighbors[item];
        source >= 0 && source < arguments.reverse_rows) {
      const int64_t row = item / arguments.volume;
      arguments.reverse[item + (source - row) * arguments.volume] = row;
    }
  });
}

}  // namespace

bool launch_coarsen(Context& context, const int32_t* coords, LiveRows rows,
                    const ColumnSteps& steps, const AllocateDistinct& allocate) {
  const int64_t values = int64_t{rows.capacity} * steps.columns;
  int32_t* cells = std::get<0>(context.scratch<int32_t>(values));
  const auto fill_cells = [&](Mailbox* mailbox) {
    with_lanes<int32_t>(
        steps.columns, {coords}, [&]<int kLanes>(std::integral_constant<int, kLanes>) {
          launch<floor_coordinates<kLanes>>(context, "floor_coordinates", rows.capacity, coords,
                                            rows, steps, cells, mailbox);
        });
  };
  return launch_distinct_rows(context, {.data = cells, .rows = rows, .words = steps.columns},
                              allocate, fill_cells);
}

void launch_reverse_neighbors(Context& context, const ReverseArguments& arguments) {
  set_all_bits(context, arguments.reverse, arguments.reverse_rows * arguments.volume);
  launch<reverse_neighbors>(context, "reverse_neighbors", arguments.entries, arguments);
}

}  // namespace voxops::cuda
