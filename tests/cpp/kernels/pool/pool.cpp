#include "voxops/ops/pool/pool.h"

#include "support.h"
#include "voxops/ops/pool/pool_impl.h"

namespace voxops::test {
namespace {

/// The same column `channels` times, which takes the narrow and the wide kernels in turn.
at::Tensor columns(const Reals& values, at::ScalarType dtype, int64_t channels) {
  return make(values, dtype, 1).cpu().repeat({1, channels}).to(device());
}

void for_each_shape(const std::function<void(at::ScalarType, int64_t)>& check) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const int64_t channels : {1, 8, 37}) {
      SCOPED_TRACE(c10::str(dtype, " x ", channels));
      check(dtype, channels);
    }
  }
}

TEST(PoolForward, ReducesWhatIsPresent) {
  // A tie, an empty window with an entry out of range, and one negative input.
  const at::Tensor neighbors = make({-1, 1, 0, -1, 9, -1, 2, -1, -1}, at::kInt, 3);
  for_each_shape([&](at::ScalarType dtype, int64_t channels) {
    const at::Tensor features = columns({4, 4, -7}, dtype, channels);
    const auto expected = [&](const Reals& values) {
      return reals(columns(values, dtype, channels));
    };
    EXPECT_EQ(reals(std::get<0>(pool_forward_impl(features, neighbors, SUM, false))),
              expected({8, 0, -7}));
    EXPECT_EQ(reals(std::get<0>(pool_forward_impl(features, neighbors, MEAN, false))),
              expected({4, 0, -7}));
    const auto [maxima, counts, winners] = pool_forward_impl(features, neighbors, MAX, true);
    EXPECT_EQ(reals(maxima), expected({4, 0, -7}));
    EXPECT_EQ(ints(counts), (Ints{2, 0, 1}));
    EXPECT_EQ(reals(winners), expected({1, -1, 0}));
  });
}

TEST(PoolBackward, GathersThroughTheReverseTable) {
  const at::Tensor reverse = make({0, 1, -1, 0, 9, -1}, at::kInt, 2);
  for_each_shape([&](at::ScalarType dtype, int64_t channels) {
    const at::Tensor grad = columns({6, 1}, dtype, channels);
    const auto expected = [&](const Reals& values) {
      return reals(columns(values, dtype, channels));
    };
    EXPECT_EQ(reals(pool_backward_impl(grad, reverse, {}, {})), expected({7, 6, 0}));
    EXPECT_EQ(reals(pool_backward_impl(grad, reverse, make({2, 1}, at::kInt), {})),
              expected({4, 3, 0}));
    EXPECT_EQ(reals(pool_backward_impl(grad, reverse, {}, columns({1, 1}, at::kInt, channels))),
              expected({1, 6, 0}));
  });
}

TEST(PoolKernels, FindEveryNeighbourOfALargeWindowAtAnyWidth) {
  constexpr int64_t kRows = 21;
  constexpr int64_t kVolume = 45;
  const at::Tensor table = random(-kRows, kRows + 3, {kRows, kVolume}, at::kInt);
  const Ints entries = ints(table);
  for (const int64_t channels : {3, 12, 32, 48, 64, 128, 260}) {
    SCOPED_TRACE(channels);
    const at::Tensor rows = random(-9, 10, {kRows, channels}, at::kFloat);
    const Reals values = reals(rows);
    Reals sums(values.size());
    for (int64_t entry = 0; entry < kRows * kVolume; ++entry) {
      const int64_t source = entries[entry];
      for (int64_t channel = 0; source >= 0 && source < kRows && channel < channels; ++channel) {
        sums[entry / kVolume * channels + channel] += values[source * channels + channel];
      }
    }
    EXPECT_EQ(reals(std::get<0>(pool_forward_impl(rows, table, SUM, false))), sums);
    EXPECT_EQ(reals(pool_backward_impl(rows, table, {}, {})), sums);
  }
}

TEST(Pool, GoesDownAndComesBackWithGradients) {
  CoordinateManager manager(1);
  const CoordinateMapKey fine = manager.insert(make({0, -3, 0, -1, 0, 0, 0, 1}, at::kInt, 2)).key;
  const at::Tensor features = make({1, 2, 4, 8}, at::kFloat, 1).requires_grad_();
  const Pooled coarse =
      pool(manager, fine, features, {.region = KernelRegion::cube({2}), .stride = {2}});
  EXPECT_EQ(ints(manager.coordinates(coarse.key)), (Ints{0, -4, 0, -2, 0, 0}));
  EXPECT_EQ(reals(coarse.features), (Reals{1, 2, 12}));

  const Pooled back =
      pool_transpose(manager, coarse.key, coarse.features,
                     {.region = KernelRegion::cube({3}), .stride = {2}, .with_counts = true});
  EXPECT_EQ(back.key, fine);
  EXPECT_EQ(reals(back.features), (Reals{3, 14, 12, 12}));
  EXPECT_EQ(ints(back.counts), (Ints{2, 2, 1, 1}));
  global_pool(manager, fine, back.features, "sum").features.backward(make({1}, at::kFloat, 1));
  EXPECT_EQ(reals(features.grad()), (Reals{1, 2, 3, 3}));
}

}  // namespace
}  // namespace voxops::test
