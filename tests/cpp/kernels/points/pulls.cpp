#include "kernels/points/clouds.h"
#include "voxops/ops/points/pulls_impl.h"

namespace voxops::test {
namespace {

TEST(NeighborPulls, FollowTheFormulaInBothForms) {
  constexpr int64_t kPoints = 50;
  constexpr int64_t kQueries = 300;
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const auto& [samples, k, columns] : {std::array<int64_t, 3>{1, 1, 2}, {3, 4, 5}}) {
      const at::Tensor points = random(-9, 9, {samples, kPoints, columns}, dtype, 1);
      const at::Tensor queries = random(-9, 9, {samples, kQueries, columns}, dtype, 2);
      const at::Tensor grad = random(-9, 9, {samples, kQueries, k}, dtype, 3);
      const at::Tensor rows = random(-4, kPoints, grad.sizes(), at::kInt, 4);
      const Reals point_values = reals(points);
      const Reals query_values = reals(queries);
      const Reals weights = reals(grad);
      Reals want_pulls;
      Ints want_sources = ints(rows);
      for (int64_t pair = 0; pair < rows.numel(); ++pair) {
        int64_t& source = want_sources[pair];
        source = source < 0 ? -1 : pair / (kQueries * k) * kPoints + source;
        for (int64_t column = 0; column < columns; ++column) {
          const double query = query_values[pair / k * columns + column];
          const double point = source < 0 ? query : point_values[source * columns + column];
          want_pulls.push_back(2 * weights[pair] * (query - point));
        }
      }
      const auto form = [is_stacked = samples == 1](const at::Tensor& batch) {
        return unaligned(is_stacked ? batch.squeeze(0) : batch);
      };
      const auto [pulls, sources] =
          neighbor_pulls_impl(form(grad), form(points), form(queries), form(rows));
      EXPECT_EQ(pulls.sizes(), (Ints{rows.numel(), columns}));
      EXPECT_TRUE(same_lists(reals(pulls), want_pulls));
      EXPECT_TRUE(same_lists(ints(sources), want_sources));
    }
  }
}

TEST(NeighborPulls, AreZeroInGapsWhateverTheyHold) {
  const auto [pulls, sources] =
      neighbor_pulls_impl(make({kInfinity, 1, 1}, at::kFloat, 1), make({3}, at::kFloat, 1),
                          make({1, kNan, 1}, at::kFloat, 1), make({-1, -1, 0}, at::kInt, 1));
  EXPECT_EQ(reals(pulls), (Reals{0, 0, -4}));
  EXPECT_EQ(ints(sources), (Ints{-1, -1, 0}));
}

}  // namespace
}  // namespace voxops::test
