// A C++ program that calls every public function that is new since 0.1.0, and checks each result.
// It also names every field of their options and results.

#include <ATen/core/Formatting.h>
#include <ATen/ops/tensor.h>
#include <voxops/ops/common/gather.h>
#include <voxops/ops/voxops.h>

#include <algorithm>
#include <iostream>

namespace {

using at::Tensor;
using Values = std::vector<double>;
using voxops::CoordinateManager;
using voxops::KernelRegion;

Tensor matrix(const Values& values, int64_t columns, at::ScalarType dtype = at::kFloat) {
  return at::tensor(values).to(dtype).view({-1, columns});
}

Tensor floats(const Values& values) {
  return at::tensor(values).to(at::kFloat);
}

Tensor ints(const Values& values) {
  return at::tensor(values).to(at::kInt);
}

void expect(const char* what, const Tensor& got, const Values& wanted) {
  const Tensor flat = got.detach().flatten().to(at::kDouble);
  TORCH_CHECK(flat.size(0) == std::ssize(wanted) && flat.allclose(at::tensor(wanted)), what,
              " gave ", flat);
}

template <class Call>
void expect_error(const char* what, const Call& call) {
  try {
    call();
  } catch (const c10::Error&) {
    return;
  }
  TORCH_CHECK(false, what, " gave no error");
}

void check_boxes() {
  // The first two squares share half of their area.
  const Tensor squares = matrix({0, 0, 2, 2, 0, 1, 0, 2, 2, 0, 9, 0, 2, 2, 0}, 5);
  expect("box_overlap", voxops::box_overlap(squares.slice(0, 0, 1), squares), {1, 1.0 / 3, 0});

  const Tensor moving = squares.slice(0, 1, 2).clone().requires_grad_();
  const voxops::BoxOverlapOptions areas{.mode = "intersection", .aligned = true};
  const Tensor area = voxops::box_overlap(squares.slice(0, 0, 1), moving, areas);
  expect("an aligned box_overlap", area, {2});
  area.sum().backward();
  expect("the area's gradient for x", moving.grad().select(1, 0), {-2});

  const Tensor scores = floats({2, 3, 1});
  expect("nms", voxops::nms(squares, scores, 0.25), {1, 2});
  const voxops::NmsOptions options{.classes = ints({0, 1, 0}),
                                   .offsets = ints({0, 2, 3}),
                                   .score_threshold = 1.5,
                                   .max_count = 2};
  expect("nms with options", voxops::nms(squares, scores, 0.25, options), {1, 0});
  expect("nms_padded", voxops::nms_padded(squares, scores, 0.25, options), {1, 0, -1, -1});
}

void check_regions() {
  const Tensor points = matrix({-0.5, 0, 0, 0.5, 0, 0, 0.75, 0, 0, 5, 0, 0}, 3);
  const Tensor features = matrix({1, 2, 4, 8}, 1);
  const Tensor boxes = matrix({0, 0, 0, 2, 2, 2, 0, 3, 0, 0, 6, 2, 2, 0}, 7);
  const voxops::SceneOffsets offsets{.points = ints({0, 2, 4}), .boxes = ints({0, 1, 2})};

  expect("points_in_boxes", voxops::points_in_boxes(points, boxes), {0, 0, 0, 1});
  expect("a stacked points_in_boxes", voxops::points_in_boxes(points, boxes, offsets),
         {0, 0, 1, 1});
  expect("points_in_boxes_mask", voxops::points_in_boxes_mask(points, boxes),
         {1, 0, 1, 1, 1, 1, 0, 1});

  expect("roi_aware_pool", voxops::roi_aware_pool(points, features, boxes, {2, 1, 1}),
         {1, 4, 4, 8});
  const voxops::RoiAwareOptions sums{.reduce = "sum", .max_points = 2};
  expect("roi_aware_pool with options",
         voxops::roi_aware_pool(points, features, boxes, {1, 1, 1}, sums), {3, 6});
  expect("a stacked roi_aware_pool",
         voxops::roi_aware_pool(points, features, boxes, {1, 1, 1}, sums, offsets), {3, 12});

  const voxops::RoiPoints pooled = voxops::roi_point_pool(points, features, boxes, 4);
  expect("roi_point_pool's features", pooled.features, {1, 2, 4, 1, 2, 4, 8, 2});
  expect("roi_point_pool's counts", pooled.counts, {3, 3});
  const auto [stacked, counts] = voxops::roi_point_pool(points, features, boxes, 3, offsets);
  expect("a stacked roi_point_pool", stacked, {1, 2, 1, 4, 8, 4});
}

void check_sampling() {
  const Tensor line = matrix({0, 1, 3, 7}, 1);
  expect("farthest_points", voxops::farthest_points(line, 3), {0, 3, 2});
  const voxops::SamplingOffsets offsets{.points = ints({0, 3, 4}), .picks = ints({0, 2, 3})};
  expect("a stacked farthest_points", voxops::farthest_points(line, 3, offsets), {0, 2, 3});
  expect("farthest_points_by_distance",
         voxops::farthest_points_by_distance(line.sub(line.t()).abs(), 3), {0, 3, 2});
}

void check_neighbors() {
  const Tensor points = matrix({0, 0, 0, 1, 0, 0, 3, 0, 0}, 3);
  const Tensor query = matrix({2.5, 0, 0}, 3);
  const voxops::SearchOffsets offsets{.points = ints({0, 1, 3}), .queries = ints({0, 0, 1})};

  const voxops::Neighbors nearest = voxops::nearest_neighbors(points, query, 2);
  expect("nearest_neighbors' rows", nearest.rows, {2, 1});
  expect("nearest_neighbors' distances", nearest.squared_distances, {0.25, 2.25});
  const auto [rows, distances] = voxops::nearest_neighbors(points, query, 3, offsets);
  expect("a stacked nearest_neighbors", rows, {2, 1, -1});

  expect("ball_query", voxops::ball_query(points, query, {.radius = 2}, 3), {1, 2, -1});
  const voxops::Ball shell{.radius = 3, .min_radius = 1};
  expect("a stacked ball_query", voxops::ball_query(points, query, shell, 2, offsets), {1, -1});

  const voxops::VoxelWindows windows{.table = ints({0, 1, -1, 2}).view({1, 4, 1, 1}),
                                     .cells = matrix({0, 2, 0, 0}, 4, at::kInt),
                                     .reach = {1, 0, 0}};
  expect("voxel_query", voxops::voxel_query(points, query, windows, 9, 3), {1, 2, -1});
}

void check_gathers() {
  const Tensor features = matrix({1, 2, 4}, 1).requires_grad_();
  expect("gather", voxops::gather(features, ints({2, -1, 0})), {4, 0, 1});
  const voxops::GatherOptions blend{.weights = floats({0.5, 3}).view({1, 1, 2}),
                                    .channels_first = true};
  const Tensor blended =
      voxops::gather(features.view({1, 1, 3}), ints({2, 0}).view({1, 1, 2}), blend);
  expect("a weighted gather", blended, {5});
  blended.sum().backward();
  expect("the gather's gradient", features.grad(), {3, 0, 0.5});

  expect("gaps_to_end", voxops::gaps_to_end(ints({2, -1, 7}), 3), {2, 3, 3});
  expect("gather_rows", voxops::gather_rows(features, ints({2, -1}), 9), {4, 9});
}

void check_segments() {
  const Tensor features = matrix({4, 2, 1, 8}, 1);
  const voxops::Grouping groups = voxops::group_by_index(ints({1, 0, 1, 9}), {c10::SymInt(2)});
  expect("group_by_index", groups.point_to_voxel(), {1, 0, 1, -1});
  expect("rank_in_group", voxops::rank_in_group(groups), {0, 0, 1, -1});
  expect("reduce_by_index", voxops::reduce_by_index(features, groups).features, {2, 5});
  const voxops::Reduced minima = voxops::reduce_by_index(features, groups, "min", true);
  expect("the winners of a minimum", minima.winners, {1, 2});

  const voxops::Grouping runs = voxops::group_by_offsets(ints({0, 2, 2, 4}), 4);
  const auto [means, winners] = voxops::reduce_by_index(features, runs, "mean");
  expect("group_by_offsets", means, {3, 0, 4.5});

  const std::vector<c10::SymInt> canvas{1, 3};
  const Tensor cells = matrix({0, 2, 0, 0, 0, 2, 1, 0}, 2, at::kInt);
  expect("bev_pool", voxops::bev_pool(features, voxops::group_by_index(cells, canvas), canvas),
         {2, 0, 5});
}

void check_temporary_maps() {
  CoordinateManager manager(1);
  const Tensor coords = matrix({0, 0, 0, 1, 3, 4}, 2, at::kInt);
  const voxops::CoordinateMapKey key = manager.insert(coords).key;
  {
    const auto temporary = manager.insert_temporary(coords.mul(2), 2, "doubled");
    expect("insert_temporary", manager.coordinates(temporary.key), {0, 0, 0, 2, 6, 8});
    const voxops::CoordinateMapKey detached = manager.detach(key);
    TORCH_CHECK(detached != key && manager.coordinates(detached).equal(coords));
    const voxops::CoordinateMapKey target = manager.insert_target(key, coords.slice(0, 2), 2);
    expect("insert_target", manager.coordinates(target), {3, 4});
    TORCH_CHECK(manager.finer(target, 2) == key && manager.records().size() == 4);
  }
  TORCH_CHECK(manager.records().size() == 1, "a temporary map has outlived its keys");
  expect("origin_of", manager.coordinates(manager.origin_of(coords)), {0, 0, 3, 0});
}

Tensor count_neighbors(const Tensor& table, const c10::SymInt& /*sources*/) {
  return table.ge(0).sum(1);
}

void check_bounded_maps() {
  CoordinateManager manager(1);
  const Tensor coords = matrix({0, 0, 0, 3}, 2, at::kInt);
  const voxops::CoordinateMapKey key = manager.insert(coords).key;
  const KernelRegion cube = KernelRegion::cube({3});
  TORCH_CHECK(cube.is_own_mirror() && !KernelRegion::cube({2}).is_own_mirror());

  const CoordinateManager::Bounds bounds = manager.bounds(key);
  TORCH_CHECK((bounds.low == voxops::Axes{0, 0} && bounds.end == voxops::Axes{1, 4}));
  TORCH_CHECK(bounds.is_on_grid);
  TORCH_CHECK(manager.is_within(key, {1, 4}) && !manager.is_within(key, {1, 3}));
  manager.check_on_grid(key);
  const voxops::CoordinateMapKey off_grid = manager.insert(coords, 2).key;
  expect_error("check_on_grid", [&] { manager.check_on_grid(off_grid); });

  const CoordinateManager::Expansion clipping{
      .stride = {1}, .transposed = true, .extent = {1, 4}, .with_table = true};
  const voxops::CoordinateMapKey clipped = manager.expand_with(key, cube, clipping);
  expect("expand_with", manager.coordinates(clipped), {0, 0, 0, 1, 0, 2, 0, 3});
  TORCH_CHECK(manager.is_clipped_to(clipped, {1, 4}) && !manager.is_clipped_to(key, {1, 4}));

  const CoordinateManager::PlanOperator planner = count_neighbors;
  const CoordinateManager::PlannedTable planned =
      manager.planned_table(clipped, key, cube, /*reversed=*/false, planner);
  expect("planned_table's table", planned.table, {-1, 0, 1, 2, 3, -1});
  expect("planned_table's plan", planned.plan, {2, 2});

  voxops::check_table_size(1000, 27);
  expect_error("check_table_size", [] { voxops::check_table_size(1 << 30, 27); });
}

void check_backends() {
  TORCH_CHECK(voxops::serves_any_device("portable") && !voxops::serves_any_device("cpu"));
  TORCH_CHECK(voxops::slots_filled_by("portable").empty());
  const voxops::Backend portable = voxops::load_backend_for("portable", c10::kPrivateUse1);
  TORCH_CHECK(portable.state == voxops::BackendState::loaded);
  const auto is_unique_rows = [](const voxops::Slot& slot) {
    return slot.device == c10::kPrivateUse1 && slot.impl == "unique_rows_impl";
  };
  TORCH_CHECK(std::ranges::any_of(voxops::slots_filled_by("portable"), is_unique_rows));
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  check_boxes();
  check_regions();
  check_sampling();
  check_neighbors();
  check_gathers();
  check_segments();
  check_temporary_maps();
  check_bounded_maps();
  check_backends();
  std::cout << "every result is right\n";
}
