#include <algorithm>
#include <vector>

#include "boxes/box_tree.h"
#include "boxes/lanes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "voxops/ops/boxes/gradient_formula.h"
#include "voxops/ops/boxes/overlap_impl.h"
#include "voxops/ops/common/precision.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Writes the overlaps of `box` with the tree's boxes into a row of zeros.
template <class Real>
void fill_overlap_row(const box_math::Box<Real>& box, const BoxTree<box_math::Box, Real>& tree,
                      OverlapMode mode, Real* row) {
  tree.for_each_leaf_near(bounds_of(box), [&](int index) {
    const auto& leaf = tree.leaves()[index];
    if (!any_lane([&](int lane) { return shared_area_limit(box, leaf.shapes[lane]) > 0; })) {
      return;
    }
    const auto shared =
        for_all_lanes([&](int lane) { return shared_volume(box, leaf.shapes[lane]); });
    const auto overlaps = for_all_lanes([&](int lane) {
      return box_math::overlap_from(shared[lane], volume_of(box), volume_of(leaf.shapes[lane]),
                                    mode);
    });
    for (int lane = 0; lane < kBoxLanes && leaf.numbers[lane] >= 0; ++lane) {
      row[leaf.numbers[lane]] = overlaps[lane];
    }
  });
}

Tensor pairwise_overlap(const Tensor& first, const Tensor& second, OverlapMode mode) {
  const int64_t columns = second.size(0);
  const auto width = static_cast<int>(first.size(1));
  Tensor result = allocate({first.size(0), columns}, first.scalar_type());
  with_real_of(first, [&]<class Real>(Real) {
    std::vector<box_math::Box<Real>> others(columns);
    const Real* second_rows = second.const_data_ptr<Real>();
    for_each_chunk_with_team(columns, kBoxLoadCost, [&](Chunk chunk) {
      for (int64_t row = chunk.begin; row < chunk.end; ++row) {
        others[row] = box_math::load_box(second_rows + row * width, width);
      }
    });
    const BoxTree<box_math::Box, Real> tree(others);

    const Real* first_rows = first.const_data_ptr<Real>();
    Real* output = result.mutable_data_ptr<Real>();
    for_each_chunk_with_team(first.size(0), kBoxLoadCost + columns, [&](Chunk chunk) {
      vectorized([&] {
        for (int64_t row = chunk.begin; row < chunk.end; ++row) {
          std::fill_n(output + row * columns, columns, Real{0});
          fill_overlap_row(box_math::load_box(first_rows + row * width, width), tree, mode,
                           output + row * columns);
        }
      });
    });
  });
  return result;
}

/// Up to kBoxLanes pairs of consecutive rows, field by field. Unused lanes hold invalid boxes.
template <class Real>
struct AlignedPairs {
  int64_t first_row;
  int count;
  ShapeLanes<box_math::Box, Real> first;
  ShapeLanes<box_math::Box, Real> second;
};

/// Calls `body` with all pairs of rows, a group at a time, from several threads.
template <class Real, class Body>
void for_each_aligned_group(const Tensor& first, const Tensor& second, const Body& body) {
  const auto width = static_cast<int>(first.size(1));
  const Real* first_rows = first.const_data_ptr<Real>();
  const Real* second_rows = second.const_data_ptr<Real>();
  for_each_chunk_with_team(first.size(0), 3 * kBoxLoadCost, [&](Chunk chunk) {
    vectorized([&] {
      for (int row = chunk.begin; row < chunk.end; row += kBoxLanes) {
        AlignedPairs<Real> pairs{row, std::min(kBoxLanes, chunk.end - row), {}, {}};
        for (int lane = 0; lane < pairs.count; ++lane) {
          const int64_t start = (pairs.first_row + lane) * width;
          pairs.first.set(lane, box_math::load_box(first_rows + start, width));
          pairs.second.set(lane, box_math::load_box(second_rows + start, width));
        }
        body(pairs);
      }
    });
  });
}

Tensor aligned_overlap(const Tensor& first, const Tensor& second, OverlapMode mode) {
  Tensor result = allocate({first.size(0)}, first.scalar_type());
  with_real_of(first, [&]<class Real>(Real) {
    Real* output = result.mutable_data_ptr<Real>();
    for_each_aligned_group<Real>(first, second, [&](const AlignedPairs<Real>& pairs) {
      const auto shared = for_all_lanes(
          [&](int lane) { return shared_volume(pairs.first[lane], pairs.second[lane]); });
      for (int lane = 0; lane < pairs.count; ++lane) {
        output[pairs.first_row + lane] = box_math::overlap_from(
            shared[lane], volume_of(pairs.first[lane]), volume_of(pairs.second[lane]), mode);
      }
    });
  });
  return result;
}

std::tuple<Tensor, Tensor> aligned_overlap_backward(const Tensor& grad, const Tensor& first,
                                                    const Tensor& second, OverlapMode mode) {
  const auto width = static_cast<int>(first.size(1));
  const Tensor first_grad = allocate(first.sizes(), first.scalar_type());
  const Tensor second_grad = allocate(second.sizes(), second.scalar_type());
  with_real_of(first, [&]<class Real>(Real) {
    const Real* upstream = grad.const_data_ptr<Real>();
    Real* of_first = first_grad.mutable_data_ptr<Real>();
    Real* of_second = second_grad.mutable_data_ptr<Real>();
    for_each_aligned_group<Real>(first, second, [&](const AlignedPairs<Real>& pairs) {
      for (int lane = 0; lane < pairs.count; ++lane) {
        const int64_t row = pairs.first_row + lane;
        const auto gradients =
            overlap_gradients(pairs.first[lane], pairs.second[lane], mode, upstream[row]);
        box_math::store_columns(gradients.first, of_first + row * width, width);
        box_math::store_columns(gradients.second, of_second + row * width, width);
      }
    });
  });
  return {first_grad, second_grad};
}

}  // namespace

REGISTER_DEVICE_IMPL(pairwise_overlap_impl, CPU, pairwise_overlap);
REGISTER_DEVICE_IMPL(aligned_overlap_impl, CPU, aligned_overlap);
REGISTER_DEVICE_IMPL(aligned_overlap_backward_impl, CPU, aligned_overlap_backward);

}  // namespace voxops::cpu
