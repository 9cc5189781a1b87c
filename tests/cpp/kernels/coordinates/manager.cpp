#include "voxops/ops/coordinates/manager.h"

#include "support.h"
#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/convolution/convolution_impl.h"

namespace voxops::test {
namespace {

CoordinateMapKey three_rows(CoordinateManager& manager) {
  return manager.insert(make({0, 0, 0, 1, 0, 5}, at::kInt, 2)).key;
}

TEST(IsCapturing, IsFalseOnAnOrdinaryStream) {
  EXPECT_FALSE(is_capturing_impl(make({0}, at::kInt, 1)));
}

TEST(CoordinateManager, CachesAKernelMapByItsGeometry) {
  CoordinateManager manager(1);
  const CoordinateMapKey fine = three_rows(manager);
  const CoordinateMapKey coarse = manager.stride(fine, 2);
  const at::Tensor table = manager.kernel_map(fine, coarse, KernelRegion::cube({3}));
  EXPECT_EQ(ints(table), (Ints{-1, 0, 1, -1, -1, 2}));
  EXPECT_TRUE(
      table.is_same(manager.kernel_map(fine, coarse, KernelRegion::custom({{-1}, {0}, {1}}))));
  EXPECT_EQ(ints(manager.kernel_map(fine, coarse, KernelRegion::cube({3}, {5}))),
            (Ints{-1, 0, 2, -1, -1, -1}));
  EXPECT_EQ(ints(manager.kernel_map(fine, coarse, KernelRegion::cube({3}), /*reversed=*/true)),
            (Ints{-1, 0, -1, -1, -1, 0, -1, -1, 1}));
}

TEST(CoordinateManager, RefusesAnotherManagersKey) {
  CoordinateManager first(1);
  CoordinateManager second(1);
  const at::Tensor coords = make({0, 4}, at::kInt, 2);
  const CoordinateMapKey theirs = first.insert(coords).key;
  const CoordinateMapKey mine = second.insert(coords).key;
  EXPECT_EQ(theirs, mine);
  EXPECT_TRUE(fails_with([&] { second.stride(theirs, 2); }, {"another coordinate manager"}));
  EXPECT_EQ(ints(second.coordinates(second.stride(mine, 3))), (Ints{0, 3}));
}

TEST(CoordinateManager, FreesAPruningAndItsTablesWithItsLastKey) {
  CoordinateManager manager(1);
  const CoordinateMapKey all = three_rows(manager);
  const at::Tensor mask = manager.coordinates(all).select(1, 1).gt(0);
  std::optional<CoordinateMapKey> kept = manager.prune(all, mask).key;
  const CoordinateMapKey name{kept->tensor_stride, kept->id};
  const at::Tensor table = manager.kernel_map(all, *kept, KernelRegion::cube({3}));
  EXPECT_EQ(manager.prune(all, mask.clone()).key, name);
  EXPECT_GT(table.use_count(), 1);
  kept.reset();
  EXPECT_EQ(table.use_count(), 1);
  EXPECT_TRUE(fails_with([&] { manager.resolve(name); }, {"has no map"}));
  EXPECT_EQ(manager.records().size(), 1);
}

TEST(CoordinateManager, SharesAPruningAfterAnotherOfTheSameSize) {
  CoordinateManager manager(1);
  const CoordinateMapKey all = three_rows(manager);
  const auto pruned = [&](const Reals& mask) {
    return manager.prune(all, make(mask, at::kBool)).key;
  };
  const CoordinateMapKey front = pruned({1, 1, 0});
  std::optional<CoordinateMapKey> back = pruned({0, 1, 1});
  EXPECT_NE(front, *back);
  EXPECT_EQ(pruned({1, 1, 0}), front);
  EXPECT_EQ(pruned({0, 1, 1}), *back);
  back.reset();
  EXPECT_EQ(pruned({1, 1, 0}), front);
  EXPECT_EQ(manager.records().size(), 2);
}

TEST(CoordinateManager, SharesATargetOnlyWithEqualRowsAndStride) {
  CoordinateManager manager(1);
  const CoordinateMapKey all = three_rows(manager);
  const auto target = [&](double x, int64_t stride) {
    return manager.insert_target(all, make({0, x}, at::kInt, 2), stride);
  };
  const CoordinateMapKey first = target(2, 1);
  const CoordinateMapKey other = target(4, 1);
  EXPECT_NE(first, other);
  EXPECT_EQ(target(2, 1), first);
  EXPECT_EQ(target(2, 2).tensor_stride, Axes{2});
}

TEST(CoordinateManager, LetsAKeyOutliveIt) {
  std::optional<CoordinateManager> manager(std::in_place, 1);
  const CoordinateMapKey all = three_rows(*manager);
  const auto [stride, id, issuer] = manager->unite({all, all}).key;
  manager.reset();
  EXPECT_EQ(id, "union");
  EXPECT_NE(issuer, 0);
}

TEST(CoordinateManager, CachesWhatAnyPlannerMakes) {
  CoordinateManager manager(1);
  const CoordinateMapKey key = three_rows(manager);
  const auto pairs = [&] {
    return manager.planned_map(key, key, KernelRegion::cube({3}), false, convolution_pairs_impl);
  };
  EXPECT_EQ(ints(pairs().plan.at(1)), (Ints{0, 1, 4, 5}));
  EXPECT_TRUE(pairs().plan.at(0).is_same(pairs().plan.at(0)));
}

}  // namespace
}  // namespace voxops::test
