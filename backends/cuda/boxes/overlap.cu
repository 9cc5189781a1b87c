#include "boxes/near_pairs.cuh"
#include "support/divisor.cuh"
#include "voxops/ops/boxes/gradient_formula.h"

namespace voxops::cuda {
namespace {

template <class Real>
__device__ box_math::Box<Real> box_in_row(const BoxMatrix& boxes, int64_t row) {
  return box_math::load_box(static_cast<const Real*>(boxes.data) + row * boxes.width, boxes.width);
}

/// The boxes of both sides of a comparison: first the result's rows, and then its columns.
template <class Real>
struct PreparedSides {
  box_math::Box<Real>* boxes;
  AlignedBounds<Real>* bounds;
  int rows;
  int columns;
};

template <class Real>
__global__ void prepare_sides(BoxMatrix first, BoxMatrix second, PreparedSides<Real> sides) {
  for_each_item(int64_t{first.rows} + second.rows, [&](int64_t item) {
    const box_math::Box<Real> box = item < first.rows ? box_in_row<Real>(first, item)
                                                      : box_in_row<Real>(second, item - first.rows);
    sides.boxes[item] = box;
    sides.bounds[item] = {bounds_of(box)};
  });
}

/// A block fills kPairsPerBlock consecutive elements of the result, whatever the result's shape.
template <class Real>
__global__ __launch_bounds__(kBlockThreads) void overlap_all_pairs(PreparedSides<Real> sides,
                                                                   Divisor columns,
                                                                   OverlapMode mode, Real* result) {
  const int64_t start = int64_t{blockIdx.x} * kPairsPerBlock;
  const int64_t remaining = int64_t{sides.rows} * sides.columns - start;
  const auto start_row = static_cast<int>(start / sides.columns);
  const auto start_column = static_cast<int>(start - int64_t{start_row} * sides.columns);
  const auto later_rows = [&](int pair) { return columns.divide(start_column + pair); };
  const auto first_of = [&](int pair) { return start_row + later_rows(pair); };
  const auto second_of = [&](int pair) {
    return sides.rows + (start_column + pair - later_rows(pair) * sides.columns);
  };

  // The barriers of for_each_near_pair() order these zeros before the overlaps that replace some.
  for (int pair = threadIdx.x; pair < kPairsPerBlock && pair < remaining; pair += kBlockThreads) {
    result[start + pair] = 0;
  }
  for_each_near_pair(
      [&](int pair) {
        if (pair >= remaining) {
          return false;
        }
        const AlignedBounds<Real> first = sides.bounds[first_of(pair)];
        const AlignedBounds<Real> second = sides.bounds[second_of(pair)];
        return meet(first.bounds, second.bounds);
      },
      [&](int pair) {
        const box_math::Box<Real> first = sides.boxes[first_of(pair)];
        const box_math::Box<Real> second = sides.boxes[second_of(pair)];
        result[start + pair] = overlap(first, second, mode);
      });
}

template <class Real>
__global__ __launch_bounds__(kBlockThreads) void overlap_rows(BoxMatrix first, BoxMatrix second,
                                                              OverlapMode mode, Real* result) {
  for_each_item(first.rows, [&](int64_t row) {
    result[row] = overlap(box_in_row<Real>(first, row), box_in_row<Real>(second, row), mode);
  });
}

template <class Real>
__global__ __launch_bounds__(kBlockThreads) void overlap_rows_backward(BoxMatrix first,
                                                                       BoxMatrix second,
                                                                       OverlapMode mode,
                                                                       OverlapGradients gradients) {
  for_each_item(first.rows, [&](int64_t row) {
    const Real upstream = static_cast<const Real*>(gradients.of_result)[row];
    const box_math::PairGradients<Real> found = overlap_gradients(
        box_in_row<Real>(first, row), box_in_row<Real>(second, row), mode, upstream);
    const int width = first.width;
    box_math::store_columns(found.first, static_cast<Real*>(gradients.of_first) + row * width,
                            width);
    box_math::store_columns(found.second, static_cast<Real*>(gradients.of_second) + row * width,
                            width);
  });
}

}  // namespace

void launch_pairwise_overlap(Context& context, const BoxMatrix& first, const BoxMatrix& second,
                             OverlapMode mode, void* result) {
  with_type_of(first, [&]<class Real>(Real) {
    const int64_t count = int64_t{first.rows} + second.rows;
    const int64_t pairs = int64_t{first.rows} * second.rows;
    PreparedSides<Real> sides{.rows = first.rows, .columns = second.rows};
    std::tie(sides.boxes, sides.bounds) =
        context.scratch<box_math::Box<Real>, AlignedBounds<Real>>(count, count);
    launch<prepare_sides<Real>>(context, "prepare_sides", count, first, second, sides);
    launch_blocks<overlap_all_pairs<Real>>(
        context, "overlap_all_pairs", {.blocks = ceil_div(pairs, kPairsPerBlock)}, sides,
        Divisor(sides.columns), mode, static_cast<Real*>(result));
  });
}

void launch_aligned_overlap(Context& context, const BoxMatrix& first, const BoxMatrix& second,
                            OverlapMode mode, void* result) {
  with_type_of(first, [&]<class Real>(Real) {
    launch<overlap_rows<Real>>(context, "overlap_rows", first.rows, first, second, mode,
                               static_cast<Real*>(result));
  });
}

void launch_aligned_overlap_backward(Context& context, const BoxMatrix& first,
                                     const BoxMatrix& second, OverlapMode mode,
                                     const OverlapGradients& gradients) {
  with_type_of(first, [&]<class Real>(Real) {
    launch<overlap_rows_backward<Real>>(context, "overlap_rows_backward", first.rows, first, second,
                                        mode, gradients);
  });
}

}  // namespace voxops::cuda
