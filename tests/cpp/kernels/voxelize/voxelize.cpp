#include "voxops/ops/voxelize/voxelize.h"

#include <algorithm>
#include <cmath>

#include "support.h"
#include "voxops/ops/voxelize/voxelize_impl.h"

namespace voxops::test {
namespace {

using Floats = std::vector<float>;

Floats unit_size() {
  return {1, 1, 1};
}

Floats box() {
  return {0, 0, 0, 4, 3, 2};
}

/// Points 0, 2 and 4 share a voxel, point 1 has its own, point 3 is outside and point 5 comes last.
at::Tensor cloud(at::ScalarType dtype) {
  return make({3.5, 2, 1, 10, 0, 0, 0, 11, 3, 2.5, 1, 12, 4, 0, 0, 13, 3, 2, 1.5, 14, 1, 0, 0, 15},
              dtype, 4);
}

TEST(DynamicVoxelizeForward, OverwritesEveryCell) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor points = make({3.5, 2, 1, 0, 3, 0, std::nan(""), 0, 0, 0, 0, -0.25}, dtype, 3);
    at::Tensor cells = random(5, 9, {4, 3}, at::kInt);
    dynamic_voxelize_forward_impl(points, cells, unit_size(), box(), 3);
    EXPECT_EQ(ints(cells), (Ints{1, 2, 3, -1, -1, -1, -1, -1, -1, -1, -1, -1}));
  }
}

TEST(HardVoxelizeForward, FillsBuffersUpToBothCaps) {
  for (const at::ScalarType dtype : kFloatTypes) {
    at::Tensor voxels = make(Reals(16), dtype).view({2, 2, 4});
    at::Tensor coords = make(Reals(6), at::kInt, 3);
    at::Tensor counts = make(Reals(2), at::kInt);
    EXPECT_EQ(hard_voxelize_forward_impl(cloud(dtype), voxels, coords, counts, unit_size(), box(),
                                         2, 2, 3),
              2);
    EXPECT_EQ(reals(voxels), (Reals{3.5, 2, 1, 10, 3, 2.5, 1, 12, 0, 0, 0, 11, 0, 0, 0, 0}));
    EXPECT_EQ(ints(coords), (Ints{1, 2, 3, 0, 0, 0}));
    EXPECT_EQ(ints(counts), (Ints{2, 1}));
  }
}

TEST(NondeterministicHardVoxelizeForward, KeepsEveryPointWhenNoCapBinds) {
  at::Tensor voxels = make(Reals(48), at::kFloat).view({4, 3, 4});
  at::Tensor coords = make(Reals(12), at::kInt, 3);
  at::Tensor counts = make(Reals(4), at::kInt);
  EXPECT_EQ(nondeterministic_hard_voxelize_forward_impl(cloud(at::kFloat), voxels, coords, counts,
                                                        unit_size(), box(), 3, 4, 3),
            3);
  EXPECT_EQ(ints(counts.cpu().sum()), Ints{5});
  EXPECT_EQ(ints(voxels.cpu().select(2, 3).sum()), Ints{10 + 11 + 12 + 14 + 15});
}

TEST(HardVoxelizeBatch, CapsEachSampleApart) {
  const VoxelGrid grid = make_voxel_grid("test", unit_size(), box());
  const auto [voxels, coords, counts, slots] =
      hard_voxelize_batch_impl(cloud(at::kFloat), make({0, 3, 3, 6}, at::kLong), grid, 2, 1);
  EXPECT_EQ(reals(voxels.cpu().select(2, 3)), (Reals{10, 12, 14, 0}));
  EXPECT_EQ(ints(coords), (Ints{0, 1, 2, 3, 2, 1, 2, 3}));
  EXPECT_EQ(ints(counts), (Ints{2, 1}));
  EXPECT_EQ(ints(slots), (Ints{0, -1, 1, -1, 2, -1}));
}

TEST(HardVoxelizeBatch, MatchesASerialScan) {
  constexpr int64_t kPoints = 300'000;
  constexpr int kMaxPoints = 3;
  constexpr int kMaxVoxels = 50'000;
  const at::Tensor points = random(0, 41, {kPoints, 3}, at::kFloat);
  const Ints xyz = ints(points);
  std::map<Ints, std::pair<int64_t, int64_t>> voxel_and_count;
  Ints expected(kPoints, -1);
  for (int64_t point = 0; point < kPoints; ++point) {
    const Ints cell(xyz.begin() + 3 * point, xyz.begin() + 3 * point + 3);
    if (std::ranges::max(cell) < 40) {
      auto& [voxel, count] =
          voxel_and_count.try_emplace(cell, voxel_and_count.size(), 0).first->second;
      expected[point] = voxel < kMaxVoxels && count < kMaxPoints ? voxel * kMaxPoints + count : -1;
      ++count;
    }
  }
  const VoxelGrid grid = make_voxel_grid("test", unit_size(), Floats{0, 0, 0, 40, 40, 40});
  EXPECT_EQ(ints(std::get<3>(hard_voxelize_batch_impl(points, {}, grid, kMaxPoints, kMaxVoxels))),
            expected);
}

TEST(HardVoxelizeBackward, GathersBySlot) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor grad = make({1, 2, 3, 4}, dtype).view({2, 2, 1});
    EXPECT_EQ(reals(hard_voxelize_backward_impl(grad, make({2, -1, 0, 4}, at::kInt))),
              (Reals{3, 0, 1, 0}));
  }
}

TEST(HardVoxelize, GradientsReachTheKeptPoints) {
  const at::Tensor points = cloud(at::kDouble).requires_grad_();
  const Voxels voxels = hard_voxelize(points, 1.0, {0, 0, 0, 4, 3, 2}, 2, 2);
  voxels.points.backward(make(Reals(16, 1), at::kDouble).view({2, 2, 4}));
  EXPECT_EQ(reals(points.grad().cpu().select(1, 0)), (Reals{1, 1, 1, 0, 0, 0}));
}

TEST(DynamicVoxelize, NumbersTheSamples) {
  const at::Tensor cells =
      dynamic_voxelize(cloud(at::kFloat), 1.0, {0, 0, 0, 4, 3, 2}, {{2, 0, 4}});
  EXPECT_EQ(ints(cells.cpu().select(1, 0)), (Ints{0, 0, 2, 2, 2, 2}));
  EXPECT_EQ(ints(cells.cpu().select(1, 3)), (Ints{3, 0, 3, -1, 3, 1}));
}

}  // namespace
}  // namespace voxops::test
