#include "kernels/points/clouds.h"
#include "voxops/ops/points/neighbors.h"

namespace voxops::test {
namespace {

constexpr std::array<int64_t, 4> kTableShape{2, 5, 7, 40};

/// Visits the whole table for each query.
Ints brute_force_windows(const Cloud& points, const Cloud& queries, const VoxelWindows& windows,
                         double radius, int k) {
  const Ints table = ints(windows.table);
  const Ints cells = ints(windows.cells);
  Ints found;
  for (int query = 0; query < queries.rows(); ++query) {
    const size_t end = found.size() + k;
    for (int64_t place = 0; place < std::ssize(table) && found.size() < end; ++place) {
      bool is_visited = table[place] >= 0 && table[place] < points.rows();
      int64_t rest = place;
      for (int axis = 3; axis >= 0; --axis) {
        const int64_t steps = std::abs(rest % kTableShape[axis] - cells[4 * query + axis]);
        is_visited = is_visited && steps <= (axis == 0 ? 0 : windows.reach[axis - 1]);
        rest /= kTableShape[axis];
      }
      const double distance =
          is_visited ? queries.squared_distance(query, points, static_cast<int>(table[place]))
                     : kNan;
      if (distance <= points.squared(radius) && distance < kInfinity) {
        found.push_back(table[place]);
      }
    }
    found.resize(end, -1);
  }
  return found;
}

TEST(VoxelQuery, EqualsBruteForce) {
  constexpr int kPoints = 500;
  constexpr int kQueries = 70;
  // Some entries are no rows, and some cells lie outside the table: a little, or as far as can be.
  const at::Tensor table = unaligned(random(-200, kPoints + 50, kTableShape, at::kInt));
  const at::Tensor cells = random(-1, 8, {kQueries, 4}, at::kInt);
  cells.select(1, 0).copy_(random(-1, 9, {kQueries}, at::kInt, 2).div(4, "floor"));
  cells.select(1, 3).copy_(random(-3, 44, {kQueries}, at::kInt, 3));
  cells.narrow(0, 0, 2).copy_(make({0, INT32_MAX, 1, 1, 1, 2, 2, INT32_MIN}, at::kInt, 4));
  using Reach = std::array<int64_t, 3>;
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const CloudKind kind : {CloudKind::lattice, CloudKind::not_finite, CloudKind::overflow}) {
      const Cloud points(kind, kPoints, 3, dtype, /*seed=*/1);
      const Cloud queries(kind, kQueries, 3, dtype, /*seed=*/2);
      for (const auto& [reach, radius, k] :
           {std::tuple(Reach{0, 0, 0}, kInfinity, 1), std::tuple(Reach{1, 2, 4}, 0.625, 16),
            std::tuple(Reach{2, 0, 19}, kInfinity, 33),
            std::tuple(Reach{1 << 30, 9, 1 << 30}, 0.5, 100)}) {
        const VoxelWindows windows{.table = table, .cells = unaligned(cells), .reach = reach};
        const at::Tensor got = voxel_query(points.matrix(), queries.matrix(), windows, radius, k);
        EXPECT_TRUE(same_lists(ints(got), brute_force_windows(points, queries, windows, radius, k)))
            << "kind " << static_cast<int>(kind) << ", " << dtype << ", k = " << k;
      }
    }
  }
}

TEST(VoxelQuery, FindsNothingWithoutCellsOrPoints) {
  const at::Tensor origin = make({0, 0, 0}, at::kFloat, 3);
  const at::Tensor table = make({0}, at::kInt).view({1, 1, 1, 1});
  const auto search = [&](const at::Tensor& points, const at::Tensor& some_table) {
    const VoxelWindows windows{
        .table = some_table, .cells = make({0, 0, 0, 0}, at::kInt, 4), .reach = {1, 1, 1}};
    return ints(voxel_query(points, origin, windows, /*radius=*/0, 2));
  };
  EXPECT_EQ(search(origin, table), (Ints{0, -1}));
  EXPECT_EQ(search(origin.slice(0, 0, 0), table), (Ints{-1, -1}));
  for (int axis = 0; axis < 4; ++axis) {
    EXPECT_EQ(search(origin, table.slice(axis, 0, 0)), (Ints{-1, -1}));
  }
}

}  // namespace
}  // namespace voxops::test
