#include "voxops/ops/points/neighbors.h"

#include "kernels/points/clouds.h"
#include "voxops/ops/points/neighbors_impl.h"

namespace voxops::test {
namespace {

/// The defaults have one path for all sizes and are slow, so they get few queries.
int queries_worth_testing(int queries) {
  return nearest_neighbors_impl.has_kernel(device().type()) ? queries : std::min(queries, 3);
}

/// Two clouds of one kind, and every query's matches by brute force.
class BruteForceSearch {
 public:
  /// If the two have as many rows, the queries are the points.
  BruteForceSearch(CloudKind kind, int columns, at::ScalarType dtype, const Division& point_rows,
                   const Division& query_rows)
      : label_(c10::str("kind ", static_cast<int>(kind), ", ", point_rows.rows, " x ", columns, " ",
                        dtype, ", ", point_rows.samples(), " samples, ", query_rows.rows,
                        " queries")),
        cloud_(kind, point_rows.rows, columns, dtype, /*seed=*/1),
        points_(point_rows.batch_of(cloud_)),
        point_offsets_(point_rows.offsets()),
        query_offsets_(query_rows.offsets()),
        matches_(query_rows.rows) {
    const bool is_self = point_rows.rows == query_rows.rows;
    const Cloud centres(kind, query_rows.rows, columns, dtype, /*seed=*/is_self ? 1 : 2);
    queries_ = is_self ? points_ : query_rows.batch_of(centres);
    for (int sample = 0; sample < point_rows.samples(); ++sample) {
      const RowSpan rows = point_rows.of(sample);
      for (int query = query_rows.of(sample).begin; query < query_rows.of(sample).end; ++query) {
        for (int row = rows.begin; row < rows.end; ++row) {
          const double distance = centres.squared_distance(query, cloud_, row);
          if (distance < kInfinity) {
            matches_[query].emplace_back(distance, point_rows.index_of(row, sample));
          }
        }
      }
    }
  }

  BruteForceSearch(CloudKind kind, int columns, at::ScalarType dtype, int samples, int points,
                   int queries)
      : BruteForceSearch(kind, columns, dtype, Division::dense(samples, points),
                         Division::dense(samples, queries_worth_testing(queries))) {}

  void expect_nearest(int k) const {
    Ints want_rows;
    Reals want_distances;
    for (const std::vector<Match>& matches : matches_) {
      std::vector<Match> nearest(k, {kInfinity, -1});
      std::ranges::partial_sort_copy(matches, nearest);
      for (const auto& [distance, row] : nearest) {
        want_rows.push_back(row);
        want_distances.push_back(distance);
      }
    }
    const auto [rows, distances] =
        nearest_neighbors_impl(points_, queries_, point_offsets_, query_offsets_, k);
    EXPECT_EQ(rows.sizes(), at::IntArrayRef(shape_per_row(queries_, k)));
    EXPECT_EQ(distances.sizes(), rows.sizes());
    EXPECT_EQ(rows.scalar_type(), at::kInt);
    EXPECT_EQ(distances.scalar_type(), points_.scalar_type());
    EXPECT_TRUE(same_lists(ints(rows), want_rows)) << label_ << ", k = " << k;
    EXPECT_TRUE(same_lists(reals(distances), want_distances)) << label_ << ", k = " << k;
  }

  void expect_ball(double min_radius, double radius, int k) const {
    const double inner = cloud_.squared(min_radius);
    const double outer = cloud_.squared(radius);
    Ints want;
    for (const std::vector<Match>& matches : matches_) {
      const size_t end = want.size() + k;
      for (const auto& [distance, row] : matches) {
        if (want.size() < end && (distance == 0 || (distance >= inner && distance < outer))) {
          want.push_back(row);
        }
      }
      want.resize(end, -1);
    }
    const at::Tensor rows =
        ball_query_impl(points_, queries_, point_offsets_, query_offsets_, min_radius, radius, k);
    EXPECT_EQ(rows.sizes(), at::IntArrayRef(shape_per_row(queries_, k)));
    EXPECT_EQ(rows.scalar_type(), at::kInt);
    EXPECT_TRUE(same_lists(ints(rows), want))
        << label_ << ", k = " << k << ", radii " << min_radius << " and " << radius;
  }

  /// Both searches, with balls that hold about half as many points as slots, and many more.
  void expect_both(int k) const {
    expect_nearest(k);
    expect_ball(0, radius_holding(k / 2), k);
    expect_ball(radius_holding(k), radius_holding(8 * k), k);
  }

 private:
  using Match = std::pair<double, int>;  ///< a squared distance and a row

  /// The distance of a point of that rank from some query, so that points lie on the very rim.
  double radius_holding(int rank) const {
    for (std::vector<Match> matches : matches_) {
      if (!matches.empty()) {
        const auto place = matches.begin() + std::min<int64_t>(rank, std::ssize(matches) - 1);
        std::ranges::nth_element(matches, place);
        return std::sqrt(place->first);
      }
    }
    return 1;
  }

  std::string label_;
  Cloud cloud_;
  at::Tensor points_;
  at::Tensor queries_;
  std::optional<at::Tensor> point_offsets_;
  std::optional<at::Tensor> query_offsets_;
  std::vector<std::vector<Match>> matches_;  ///< for each query, by row
};

TEST(PointSearch, EqualsBruteForceAtEverySize) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const int points : {0, 1, 31, 32, 33, 257, 1023, 1024, 1025, 2047, 2048, 2049}) {
      const BruteForceSearch search(CloudKind::uniform, 3, dtype, 2, points, 130);
      search.expect_both(1);
      search.expect_both(16);
    }
    for (const int points : {32'767, 32'768, 32'769, 70'001}) {
      BruteForceSearch(CloudKind::uniform, 3, dtype, 1, points, 100).expect_both(16);
    }
    BruteForceSearch(CloudKind::uniform, 3, dtype, 2, 50, 0).expect_both(3);
    BruteForceSearch(CloudKind::uniform, 3, dtype, 2, 5000, 1).expect_both(3);
    BruteForceSearch(CloudKind::uniform, 3, dtype, 300, 40, 5).expect_both(3);
    BruteForceSearch(CloudKind::clusters, 3, dtype, 1, 70, 33'000).expect_both(3);
  }
}

TEST(PointSearch, EqualsBruteForceForEveryCountOfNeighbors) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const CloudKind kind : {CloudKind::uniform, CloudKind::lattice}) {
      for (const int points : {70, 3000}) {
        const BruteForceSearch search(kind, 3, dtype, 1, points, 100);
        for (const int k : {1, 2, 3, 8, 16, 17, 31, 32, 33, 64, 65, 100, 129, points + 5}) {
          search.expect_both(k);
        }
      }
    }
  }
}

TEST(PointSearch, EqualsBruteForceOnEveryKindOfCloud) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const CloudKind kind : kCloudKinds) {
      for (const int points : {100, 4100}) {
        const BruteForceSearch search(kind, 3, dtype, 1, points, 150);
        search.expect_both(3);
        search.expect_both(40);
        search.expect_nearest(130);
        search.expect_ball(0, 0, 5);
        search.expect_ball(0, kInfinity, 33);
        search.expect_ball(0.5, 0.25, 5);
      }
    }
  }
}

TEST(PointSearch, EqualsBruteForceInEveryNumberOfColumns) {
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const int columns : {1, 2, 4, 5, 64, 70}) {
      for (const CloudKind kind : {CloudKind::uniform, CloudKind::repeated, CloudKind::overflow}) {
        BruteForceSearch(kind, columns, dtype, 2, 33, 35).expect_both(40);
        BruteForceSearch(kind, columns, dtype, 1, 2100, columns < 3 ? 130 : 70).expect_both(16);
      }
      BruteForceSearch(CloudKind::not_finite, columns, dtype, 1, 300, 70).expect_both(100);
    }
  }
}

TEST(PointSearch, EqualsBruteForceAmongTheQueriesThemselves) {
  for (const CloudKind kind : {CloudKind::clusters, CloudKind::repeated, CloudKind::not_finite}) {
    const Division rows = Division::dense(1, queries_worth_testing(2100) + 30);
    BruteForceSearch(kind, 3, at::kFloat, rows, rows).expect_both(16);
  }
}

TEST(PointSearch, KeepsStackedSamplesApart) {
  const int unit = queries_worth_testing(150) / 3;
  // Samples of every size, of which some have no points or no queries, and gaps at both ends.
  const Division points = Division::stacked(9000, {3, 5, 5, 2100, 2133, 3000, 8000, 8990});
  const Division queries = Division::stacked(
      5 * unit + 12,
      {2, 6, 9, 2 * unit + 9, 3 * unit + 9, 3 * unit + 9, 5 * unit + 9, 5 * unit + 10});
  for (const at::ScalarType dtype : kPositionTypes) {
    for (const int columns : {3, 5}) {
      const BruteForceSearch search(CloudKind::lattice, columns, dtype, points, queries);
      search.expect_both(3);
      search.expect_both(40);
    }
    BruteForceSearch(CloudKind::not_finite, 3, dtype, points, queries).expect_both(16);
  }
  const auto expect = [](const Division& some_points, const Division& some_queries) {
    BruteForceSearch(CloudKind::uniform, 2, at::kFloat, some_points, some_queries).expect_both(4);
  };
  expect(Division::stacked(50, {-7, 20, INT32_MAX}), Division::stacked(9, {INT32_MIN, 4, 99}));
  expect(Division::stacked(5000, {-7, 20, 6000}), Division::stacked(6 + 2 * unit, {-1, 4, 200}));
  expect(Division::stacked(0, {0, 0}), Division::stacked(3, {0, 3}));
  expect(Division::stacked(5, {0}), Division::stacked(3, {0}));
}

TEST(PointSearch, StaysInBoundsWhateverTheOffsets) {
  for (const auto& [rows, columns] : {std::pair(40, 3), std::pair(6000, 3), std::pair(300, 5)}) {
    const int count = 4 + queries_worth_testing(500);
    const at::Tensor points = Cloud(CloudKind::uniform, rows, columns, at::kFloat, 1).matrix();
    const at::Tensor queries = Cloud(CloudKind::uniform, count, columns, at::kFloat, 2).matrix();
    for (const Division& point_rows : senseless_divisions(rows)) {
      for (const Division& query_rows : senseless_divisions(count)) {
        const SearchOffsets offsets{.points = point_rows.offsets(),
                                    .queries = query_rows.offsets()};
        EXPECT_TRUE(holds_rows_or_gaps(nearest_neighbors(points, queries, 3, offsets).rows, rows));
        EXPECT_TRUE(holds_rows_or_gaps(ball_query(points, queries, {0.3}, 35, offsets), rows));
      }
    }
  }
}

TEST(PointSearch, TakesEveryDtype) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor points = make({512, 1, -1, 0}, dtype, 1);
    const at::Tensor queries = make({0}, dtype, 1);
    const Neighbors found = nearest_neighbors(points, queries, 5);
    EXPECT_EQ(ints(found.rows), (Ints{3, 1, 2, 0, -1}));
    EXPECT_EQ(reals(found.squared_distances), (Reals{0, 1, 1, 512 * 512, kInfinity}));
    EXPECT_EQ(ints(ball_query(points, queries, {.radius = 512}, 4)), (Ints{1, 2, 3, -1}));
    EXPECT_EQ(ints(ball_query(points, queries, {.radius = 600, .min_radius = 2}, 2)), (Ints{0, 3}));
  }
}

}  // namespace
}  // namespace voxops::test
