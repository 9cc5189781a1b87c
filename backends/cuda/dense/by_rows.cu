#include <bit>

#include "dense/units.cuh"
#include "support/fill.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

template <class Unit>
__global__ void move_by_rows(const __grid_constant__ DenseRows arguments, UnitViews<Unit> views,
                             Towards towards) {
  for_each_item(arguments.rows * views.width, [&](int64_t item) {
    const int64_t row = item / views.width;
    views.move(towards, row, arguments.cell_of(row), item - row * views.width);
  });
}

/// The size of the largest unit that is contiguous and aligned in both tensors.
int64_t widest_unit(const DenseRows& arguments) {
  if (arguments.grid.channels_first) {
    return arguments.value_bytes;
  }
  const uintptr_t multiples = reinterpret_cast<uintptr_t>(arguments.features) |
                              reinterpret_cast<uintptr_t>(arguments.dense) |
                              arguments.channels * arguments.value_bytes | sizeof(uint4);
  return int64_t{1} << std::countr_zero(multiples);
}

}  // namespace

void launch_by_rows(const Context& context, const DenseRows& arguments, Towards towards) {
  if (towards == Towards::dense) {
    fill_bytes(context, arguments.dense,
               arguments.cells() * arguments.channels * arguments.value_bytes, 0);
  }
  with_unit(widest_unit(arguments), [&]<class Unit>(Unit) {
    const UnitViews<Unit> views(arguments);
    launch<move_by_rows<Unit>>(context, "move_by_rows", arguments.rows * views.width, arguments,
                               views, towards);
  });
}

}  // namespace voxops::cuda
