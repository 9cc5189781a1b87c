// Each kept box looks up its neighbours in a tree, and suppresses them a leaf at a time. The work
// follows the number of pairs that are near each other, and the memory the number of boxes.

#include <algorithm>
#include <utility>
#include <vector>

#include "boxes/box_tree.h"
#include "boxes/lanes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "voxops/ops/boxes/nms_impl.h"
#include "voxops/ops/boxes/overlap_formula.h"
#include "voxops/ops/common/precision.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// The eligible boxes of one sample, numbered in the order of their visits.
template <template <class> class Shape, class Real>
class NmsCandidates {
 public:
  NmsCandidates(std::span<const Shape<Real>> shapes, std::span<const int64_t> classes,
                Real iou_threshold)
      : shapes_(shapes),
        classes_(classes),
        iou_threshold_(iou_threshold),
        tree_(shapes),
        states_(tree_.leaves().size()),
        slots_(shapes.size(), -1) {
    for (size_t leaf = 0; leaf < states_.size(); ++leaf) {
      for (int lane = 0; lane < kBoxLanes; ++lane) {
        if (const int32_t number = tree_.leaves()[leaf].numbers[lane]; number >= 0) {
          states_[leaf].waiting[lane] = 1;
          states_[leaf].classes[lane] = classes[number];
          slots_[number] = static_cast<int32_t>(leaf * kBoxLanes + lane);
        }
      }
    }
  }

  /// Returns whether the box is kept. Boxes are visited once each, in ascending order.
  bool visit(int number) {
    const int32_t slot = slots_[number];
    if (slot < 0) {
      return true;
    }
    if (std::exchange(states_[slot / kBoxLanes].waiting[slot % kBoxLanes], 0) == 0) {
      return false;
    }
    const Shape<Real> shape = shapes_[number];
    tree_.for_each_leaf_near(bounds_of(shape),
                             [&](int leaf) { suppress_in(leaf, shape, classes_[number]); });
    return true;
  }

 private:
  struct LeafState {
    LaneValues<int32_t> waiting{};  ///< 1 until the box is visited or suppressed
    LaneValues<int64_t> classes{};
  };

  void suppress_in(int index, const Shape<Real>& kept, int64_t kept_class) {
    const auto& leaf = tree_.leaves()[index];
    LeafState& state = states_[index];
    const Real threshold = iou_threshold_;
    const auto rivals = for_all_lanes([&](int lane) {
      return state.waiting[lane] & static_cast<int32_t>(state.classes[lane] == kept_class);
    });
    if (!any_lane([&](int lane) { return rivals[lane]; })) {
      return;
    }
    if constexpr (std::is_same_v<Shape<Real>, box_math::Box<Real>>) {
      if (!any_lane([&](int lane) {
            return rivals[lane] & (iou_limit(kept, leaf.shapes[lane]) > threshold);
          })) {
        return;
      }
    }
    state.waiting = for_all_lanes([&](int lane) {
      return state.waiting[lane] & ~(rivals[lane] & (iou(kept, leaf.shapes[lane]) > threshold));
    });
  }

  std::span<const Shape<Real>> shapes_;
  std::span<const int64_t> classes_;
  Real iou_threshold_;
  BoxTree<Shape, Real> tree_;
  std::vector<LeafState> states_;
  std::vector<int32_t> slots_;  ///< leaf * kBoxLanes + lane, or -1 for an invalid box
};

template <class Real>
struct NmsProblem {
  const Real* boxes;
  int width;
  const bool* eligible;
  const int64_t* classes;  ///< may be null
  Real iou_threshold;
  int64_t max_count;
};

/// Writes the kept ones of the rows `order` to `kept`, and returns their number.
template <template <class> class Shape, class Real>
int64_t suppress_sample(const NmsProblem<Real>& problem, std::span<const int64_t> order,
                        int64_t* kept) {
  std::vector<int64_t> rows;
  rows.reserve(order.size());
  std::ranges::copy_if(order, std::back_inserter(rows),
                       [&](int64_t row) { return problem.eligible[row]; });
  std::vector<Shape<Real>> shapes(rows.size());
  std::vector<int64_t> classes(rows.size());
  for (size_t number = 0; number < rows.size(); ++number) {
    const int64_t row = rows[number];
    shapes[number] =
        box_math::load_shape<Shape>(problem.boxes + row * problem.width, problem.width);
    classes[number] = problem.classes == nullptr ? 0 : problem.classes[row];
  }

  NmsCandidates<Shape, Real> candidates(shapes, classes, problem.iou_threshold);
  int64_t count = 0;
  vectorized([&] {
    for (int number = 0; number < std::ssize(rows) && count < problem.max_count; ++number) {
      if (candidates.visit(number)) {
        kept[count++] = rows[number];
      }
    }
  });
  return count;
}

std::tuple<Tensor, Tensor> suppress_boxes(const Tensor& boxes, const Tensor& order,
                                          const Tensor& eligible,
                                          const std::optional<Tensor>& classes,
                                          const std::optional<Tensor>& offsets,
                                          double iou_threshold, int64_t max_count) {
  const int64_t rows = boxes.size(0);
  const std::array<int32_t, 2> whole{0, static_cast<int32_t>(rows)};
  const int32_t* borders = offsets ? offsets->const_data_ptr<int32_t>() : whole.data();
  const int64_t samples = offsets ? offsets->size(0) - 1 : 1;
  const Tensor kept = allocate({rows}, at::kLong);
  const Tensor counts = allocate({samples}, at::kLong);
  const int64_t* row_at = order.const_data_ptr<int64_t>();
  int64_t* kept_at = kept.mutable_data_ptr<int64_t>();
  int64_t* count_of = counts.mutable_data_ptr<int64_t>();
  std::fill_n(kept_at, rows, -1);

  with_real_of(boxes, [&]<class Real>(Real) {
    const NmsProblem<Real> problem{
        .boxes = boxes.const_data_ptr<Real>(),
        .width = static_cast<int>(boxes.size(1)),
        .eligible = eligible.const_data_ptr<bool>(),
        .classes = classes ? classes->const_data_ptr<int64_t>() : nullptr,
        .iou_threshold = static_cast<Real>(iou_threshold),
        .max_count = max_count};
    const auto suppress = problem.width == box_math::kUprightColumns
                              ? suppress_sample<box_math::Bounds, Real>
                              : suppress_sample<box_math::Box, Real>;
    // One sample's visits depend on each other, so only a batch has work for several threads.
    const int64_t cost = samples > 1 ? 8 * kBoxLoadCost * rows / samples : 0;
    for_each_chunk_with_team(samples, cost, [&](Chunk chunk) {
      for (int sample = chunk.begin; sample < chunk.end; ++sample) {
        count_of[sample] =
            suppress(problem, {row_at + borders[sample], row_at + borders[sample + 1]},
                     kept_at + borders[sample]);
      }
    });
  });
  return {kept, counts};
}

}  // namespace

REGISTER_DEVICE_IMPL(suppress_boxes_impl, CPU, suppress_boxes);

}  // namespace voxops::cpu
