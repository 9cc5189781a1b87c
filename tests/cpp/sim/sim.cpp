// What the simulated accelerator does beyond the cases that every backend shares.

#include <ATen/ops/empty.h>
#include <simsdk.h>

#include "support.h"
#include "voxops/ops/impls.h"
#include "voxops/ops/voxops.h"

namespace voxops::test {
namespace {

c10::Device sim(int index) {
  return {at::kPrivateUse1, static_cast<c10::DeviceIndex>(index)};
}

/// The launches of `kernel` that `call` causes on each device.
Ints launches(const char* kernel, const std::function<void()>& call) {
  const Ints before{simLaunchCount(0, kernel), simLaunchCount(1, kernel)};
  call();
  return {simLaunchCount(0, kernel) - before[0], simLaunchCount(1, kernel) - before[1]};
}

TEST(Sim, TheSdkDoesTheWorkOnTheTensorsDevice) {
  for (const int index : {0, 1}) {
    const Ints once{1 - index, index};
    const at::Tensor points = random(0, 4, {50, 3}, at::kFloat).to(sim(index)).requires_grad_();
    const std::vector<double> box{0, 0, 0, 4, 4, 4};
    at::Tensor cells;
    EXPECT_EQ(launches("simUniqueRows", [&] { quantize(points); }), once);
    EXPECT_EQ(launches("simHardVoxelize", [&] { hard_voxelize(points, 1.0, box, 2); }), once);
    EXPECT_EQ(launches("simDynamicVoxelize", [&] { cells = dynamic_voxelize(points, 1.0, box); }),
              once);
    const Grouping grouping = group_points(cells);
    at::Tensor sums;
    EXPECT_EQ(launches("simScatter", [&] { sums = dynamic_scatter(points, grouping, "sum"); }),
              once);
    EXPECT_EQ(launches("simScatterBackward", [&] { sums.sum().backward(); }), once);
    EXPECT_EQ(points.grad().device(), sim(index));
  }
}

TEST(Sim, TheSdkDoesThePooling) {
  CoordinateManager manager(1);
  const CoordinateMapKey key = manager.insert(make({0, 0, 0, 1}, at::kInt, 2).to(sim(1))).key;
  const at::Tensor features = make({1, 2}, at::kFloat, 1).to(sim(1)).requires_grad_();
  const PoolOptions options{.region = KernelRegion::cube({3})};
  at::Tensor sums;
  const auto forward = [&] { sums = pool(manager, key, features, options).features; };
  EXPECT_EQ(launches("simNeighborSearch", forward), (Ints{0, 1}));
  EXPECT_EQ(launches("simNeighborSearch", forward), (Ints{0, 0}));
  EXPECT_EQ(launches("simPool", forward), (Ints{0, 1}));
  EXPECT_EQ(launches("simPoolBackward", [&] { sums.sum().backward(); }), (Ints{0, 1}));
}

TEST(Sim, TwoIndicesAreTwoDevices) {
  const at::Tensor features = make({1}, at::kFloat, 1).to(sim(0));
  const at::Tensor coords = make({1}, at::kInt, 1).to(sim(1));
  EXPECT_TRUE(fails_with([&] { dynamic_point_to_voxel_forward_impl(features, coords, SUM); },
                         {"argument 1", "inconsistent device", "sim:0", "sim:1"}));
  EXPECT_TRUE(fails_with([&] { std::ignore = features.to(sim(2)); }, {"no sim:2"}));
}

TEST(Sim, RefusesADtypeOrASizeByName) {
  EXPECT_THROW(unique_rows_impl(make({1}, at::kShort, 1)), c10::NotImplementedError);
  EXPECT_TRUE(fails_with([] { unique_rows_impl(make({1}, at::kShort, 1)); }, {"rows", "Short"}));
  const at::Tensor many = at::empty({kSimMaxRows + 1, 1}, at::device(sim(0)).dtype(at::kInt));
  EXPECT_TRUE(fails_with([&] { unique_rows(many); }, {"rows must have at most 16777216 rows"}));
}

TEST(SimSdk, RefusesAShortWorkspace) {
  SimDescriptor* rows = nullptr;
  ASSERT_EQ(simCreateDescriptor(&rows, SIM_INT32, 10, 3), SIM_SUCCESS);
  EXPECT_EQ(simUniqueRows(nullptr, rows, nullptr, nullptr, 0, nullptr, nullptr, nullptr),
            SIM_WORKSPACE_TOO_SMALL);
  simDestroyDescriptor(rows);
}

TEST(SimRuntime, WritesThroughViewsAndKeepsDataWhenGrowing) {
  const at::Tensor values = make({1, 2, 3, 4}, at::kFloat);
  values.view({2, 2}).t().select(0, 1).fill_(9);
  EXPECT_EQ(reals(values.resize_({100}).narrow(0, 0, 4)), (Reals{1, 9, 3, 9}));
}

TEST(SimRuntime, PoisonsFreshMemory) {
  EXPECT_EQ(ints(at::empty({2}, at::device(sim(0)).dtype(at::kInt))), Ints(2, 0x7F7F7F7F));
}

TEST(SimRuntimeDeathTest, NoticesAWriteOutOfBounds) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(make({1, 2}, at::kInt).data_ptr<int32_t>()[2] = 0, "wrote outside");
  EXPECT_DEATH(make({1, 2}, at::kInt).data_ptr<int32_t>()[-1] = 0, "wrote outside");
}

}  // namespace
}  // namespace voxops::test
