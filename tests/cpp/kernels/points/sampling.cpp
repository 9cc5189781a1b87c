#include "voxops/ops/points/sampling.h"

#include "kernels/points/clouds.h"
#include "voxops/ops/points/sampling_impl.h"

namespace voxops::test {
namespace {

/// The default has one path for all sizes and is slow, so it gets few picks.
int picks_worth_testing(int picks) {
  return farthest_points_impl.has_kernel(device().type()) ? picks : std::min(picks, 12);
}

/// The rows of `count` picks among `span`, by the definition.
template <class TakesPart, class Distance>
Ints brute_force_picks(RowSpan span, int count, const TakesPart& takes_part,
                       const Distance& distance) {
  Reals nearest;
  for (int row = span.begin; row < span.end; ++row) {
    nearest.push_back(takes_part(row) ? kInfinity : -1);
  }
  Ints picks(count, -1);
  for (int64_t& pick : picks) {
    const auto largest = std::ranges::max_element(nearest);
    if (largest == nearest.end() || *largest < 0) {
      break;
    }
    pick = span.begin + (largest - nearest.begin());
    for (int place = 0; place < span.size(); ++place) {
      const double value = distance(static_cast<int>(pick), span.begin + place);
      if (value < nearest[place] && nearest[place] > 0) {
        nearest[place] = std::max(value, 0.0);
      }
    }
  }
  return picks;
}

void expect_brute_force_picks(CloudKind kind, int columns, at::ScalarType dtype,
                              const Division& rows, const Division& picks) {
  SCOPED_TRACE(c10::str("kind ", static_cast<int>(kind), ", ", rows.rows, " x ", columns, " ",
                        dtype, ", ", rows.samples(), " samples, ", picks.rows, " picks"));
  const Cloud cloud(kind, rows.rows, columns, dtype, /*seed=*/1);
  Ints want(picks.rows, -1);
  for (int sample = 0; sample < rows.samples(); ++sample) {
    int slot = picks.of(sample).begin;
    for (const int64_t row : brute_force_picks(
             rows.of(sample), picks.of(sample).size(), [&](int i) { return cloud.is_finite(i); },
             [&](int i, int j) { return cloud.squared_distance(i, cloud, j); })) {
      want[slot++] = row < 0 ? -1 : rows.index_of(static_cast<int>(row), sample);
    }
  }
  const int count = rows.is_stacked ? picks.rows : picks.of(0).size();
  const at::Tensor got =
      farthest_points_impl(rows.batch_of(cloud), rows.offsets(), picks.offsets(), count);
  EXPECT_EQ(got.scalar_type(), at::kInt);
  EXPECT_EQ(got.sizes(), (rows.is_stacked ? Ints{count} : Ints{rows.samples(), count}));
  EXPECT_TRUE(same_lists(ints(got), want));
}

void expect_brute_force_picks(CloudKind kind, int columns, at::ScalarType dtype, int samples,
                              int points, int picks) {
  expect_brute_force_picks(kind, columns, dtype, Division::dense(samples, points),
                           Division::dense(samples, picks_worth_testing(picks)));
}

TEST(FarthestPoints, EqualsBruteForceAtEverySize) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const int points : {0, 1, 2, 31, 32, 33, 257, 1023, 1024, 1025, 2047, 2048, 2049}) {
      expect_brute_force_picks(CloudKind::uniform, 3, dtype, 2, points, 300);
    }
    for (const int points : {32'767, 32'768, 32'769}) {
      expect_brute_force_picks(CloudKind::uniform, 3, dtype, 1, points, 300);
    }
    expect_brute_force_picks(CloudKind::clusters, 3, dtype, 1, 70'001, 400);
    expect_brute_force_picks(CloudKind::uniform, 3, dtype, 300, 40, 5);
    for (const int picks : {0, 1, 2}) {
      expect_brute_force_picks(CloudKind::uniform, 3, dtype, 3, 3000, picks);
    }
  }
}

TEST(FarthestPoints, EqualsBruteForceOnEveryKindOfCloud) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const CloudKind kind : kCloudKinds) {
      for (const int columns : {1, 2, 3}) {
        expect_brute_force_picks(kind, columns, dtype, 2, 200, 60);
        expect_brute_force_picks(kind, columns, dtype, 1, 4100, columns == 3 ? 700 : 100);
      }
    }
  }
}

TEST(FarthestPoints, RepeatsTheFirstPointOnceAllAreTaken) {
  for (const CloudKind kind : {CloudKind::uniform, CloudKind::repeated, CloudKind::not_finite}) {
    expect_brute_force_picks(kind, 3, at::kFloat, 2, 7, 12);
    expect_brute_force_picks(kind, 3, at::kDouble, 1, 100, 130);
    expect_brute_force_picks(kind, 3, at::kFloat, 1, 2100, 2400);
  }
}

TEST(FarthestPoints, KeepsStackedSamplesApart) {
  const int unit = picks_worth_testing(400) / 4;
  // Samples of every size, of which some have no points or no picks, and gaps at both ends.
  const Division rows = Division::stacked(9000, {3, 5, 5, 2100, 2133, 3000, 8000, 8990});
  const Division picks = Division::stacked(
      9 * unit + 12,
      {2, 6, 9, 4 * unit + 9, 5 * unit + 9, 5 * unit + 9, 9 * unit + 9, 9 * unit + 10});
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const CloudKind kind : {CloudKind::lattice, CloudKind::not_finite}) {
      expect_brute_force_picks(kind, 3, dtype, rows, picks);
    }
  }
  const auto expect = [](const Division& some_rows, const Division& some_picks) {
    expect_brute_force_picks(CloudKind::uniform, 2, at::kFloat, some_rows, some_picks);
  };
  expect(Division::stacked(50, {-7, 20, INT32_MAX}), Division::stacked(9, {INT32_MIN, 4, 99}));
  expect(Division::stacked(5000, {-7, 20, 6000}), Division::stacked(9, {-1, 4, 99}));
  expect(Division::stacked(0, {0, 0}), Division::stacked(3, {0, 3}));
  expect(Division::stacked(5, {0}), Division::stacked(3, {0}));
}

TEST(FarthestPoints, GivesGapsWhereNoPointIsFinite) {
  for (const int points : {3, 2500}) {
    const at::Tensor cloud = make({kNan, 0, 1, kInfinity}, at::kFloat, 2).repeat({points, 1});
    EXPECT_EQ(ints(farthest_points(cloud, 3)), Ints(3, -1));
  }
}

TEST(FarthestPoints, StaysInBoundsWhateverTheOffsets) {
  for (const int rows : {40, 6000}) {
    const Cloud cloud(CloudKind::uniform, rows, 3, at::kFloat, /*seed=*/1);
    for (const Division& samples : senseless_divisions(rows)) {
      for (const Division& picks : senseless_divisions(picks_worth_testing(300))) {
        const at::Tensor got = farthest_points_impl(samples.batch_of(cloud), samples.offsets(),
                                                    picks.offsets(), picks.rows);
        EXPECT_TRUE(holds_rows_or_gaps(got, rows));
      }
    }
  }
}

TEST(FarthestPoints, TakesEveryFormAndDtype) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor points = make({0, 3, -3, 1, 1, 9}, dtype, 1);
    const at::Tensor offsets = make({0, 3, 3, 6}, at::kInt);
    EXPECT_EQ(ints(farthest_points(points, 3)), (Ints{0, 5, 1}));
    EXPECT_EQ(ints(farthest_points(points.view({2, 3, 1}), 3)), (Ints{0, 1, 2, 0, 2, 0}));
    EXPECT_EQ(ints(farthest_points(points, 2, {.points = offsets})), (Ints{0, 1, -1, -1, 3, 5}));
    const SamplingOffsets uneven{.points = offsets, .picks = make({0, 1, 1, 3}, at::kInt)};
    EXPECT_EQ(ints(farthest_points(points, 3, uneven)), (Ints{0, 3, 5}));
    EXPECT_TRUE(
        fails_with([&] { farthest_points(points.slice(0, 0, 0), 1); }, {"points", "empty"}));
  }
}

TEST(FarthestByDistance, EqualsBruteForceWithTiesNansAndNegatives) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const int points : {0, 1, 33, 300, 1025, 2049}) {
      if (points > 1000 && !farthest_by_distance_impl.has_kernel(device().type())) {
        continue;  // The default has no other path for large matrices.
      }
      const int samples = points > 1000 ? 1 : 3;
      const int count = picks_worth_testing(40);
      // The rarest values become NaN, infinity and negative numbers.
      const int64_t values = 3 * int64_t{points} + 9;
      at::Tensor matrices = random(-3, values, {samples, points, points}, dtype);
      matrices.diagonal(0, 1, 2).copy_(random(-1, 6, {samples, points}, dtype).clamp_max(0));
      matrices = matrices.masked_fill(matrices.eq(-1), kNan).masked_fill(matrices.eq(1), kInfinity);
      const Reals all = reals(matrices);
      Ints want;
      for (int64_t sample = 0; sample < samples; ++sample) {
        const auto entry = [&](int i, int j) { return all[(sample * points + i) * points + j]; };
        const auto takes_part = [&](int i) { return !std::isnan(entry(i, i)); };
        const Ints picks = brute_force_picks({0, points}, count, takes_part, entry);
        want.insert(want.end(), picks.begin(), picks.end());
      }
      EXPECT_TRUE(same_lists(ints(farthest_by_distance_impl(unaligned(matrices), count)), want))
          << points << " points of " << dtype;
    }
  }
}

TEST(FarthestByDistance, ReadsTheRowOfEachPick) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor distances = make({0, 1, 2, 9, 0, 1, 1, 5, 0}, dtype, 3);
    EXPECT_EQ(ints(farthest_points_by_distance(distances, 4)), (Ints{0, 2, 1, 0}));
    EXPECT_EQ(ints(farthest_points_by_distance(distances.mul(kNan), 2)), (Ints{-1, -1}));
  }
}

}  // namespace
}  // namespace voxops::test
