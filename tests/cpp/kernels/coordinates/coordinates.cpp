#include "support.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/quantize/quantize_impl.h"

namespace voxops::test {
namespace {

at::Tensor search(const at::Tensor& coords, const at::Tensor& queries, const at::Tensor& offsets) {
  return neighbor_search_impl(coords, search_plan_impl(coords), queries,
                              values_as<int32_t>(offsets));
}

TEST(NeighborSearch, MatchesAMapInAnyDimension) {
  for (const int64_t dimension : {1, 3, 7}) {
    for (const int64_t volume : {1, 27, 300}) {
      for (const int64_t rows : {0, 1, 700}) {
        SCOPED_TRACE(c10::str(dimension, " dimensions, ", volume, " offsets, ", rows, " rows"));
        const int64_t reach = dimension == 7 ? 1 : 9;
        const at::Tensor drawn = random(-reach, reach, {rows, 1 + dimension}, at::kInt);
        const at::Tensor coords = drawn.index_select(0, std::get<0>(unique_rows_impl(drawn)));
        const at::Tensor queries = random(-reach, reach, {90, 1 + dimension}, at::kInt, 2);
        const at::Tensor offsets = random(-1, 2, {volume, dimension}, at::kInt, 3);
        const std::map<Ints, Ints> row_at = members(coords);
        const Ints centres = ints(queries);
        const Ints moves = ints(offsets);
        Ints expected;
        for (int64_t item = 0; item < 90 * volume; ++item) {
          const auto centre = centres.begin() + item / volume * (1 + dimension);
          Ints wanted(centre, centre + 1 + dimension);
          for (int64_t axis = 0; axis < dimension; ++axis) {
            wanted[1 + axis] += moves[item % volume * dimension + axis];
          }
          expected.push_back(row_at.contains(wanted) ? row_at.at(wanted)[0] : -1);
        }
        EXPECT_EQ(ints(search(coords, queries, offsets)), expected);
        EXPECT_EQ(ints(search(unaligned(coords), queries, offsets)), expected);
        EXPECT_EQ(ints(search(coords, unaligned(queries), offsets)), expected);
      }
    }
  }
}

TEST(NeighborSearch, DoesNotWrapRound) {
  const at::Tensor coords = make({0, INT32_MAX, 0, INT32_MIN}, at::kInt, 2);
  EXPECT_EQ(ints(search(coords, coords, make({-1, 0, 1}, at::kInt, 1))),
            (Ints{-1, 0, -1, -1, 1, -1}));
}

TEST(NeighborSearch, DoesNotWrapRoundOnAnyOfThreeAxes) {
  constexpr int64_t kCopies = 500;  // A kernel may search the last few queries in another way.
  for (const int64_t axis : {0, 1, 2}) {
    const at::Tensor along = make({0, 1, 2}, at::kInt).eq(axis).to(at::kInt);
    const at::Tensor coords = make(Reals(8, 0), at::kInt, 4);
    coords.select(1, 1 + axis).copy_(make({INT32_MAX, INT32_MIN}, at::kInt));
    EXPECT_EQ(
        ints(search(coords, coords.repeat({kCopies, 1}), make({-1, 0, 1}, at::kInt, 1).mul(along))),
        ints(make({-1, 0, -1, -1, 1, -1}, at::kInt).repeat({kCopies})));
  }
}

TEST(DistinctCoordinates, CopiesTheFirstOfEach) {
  const at::Tensor coords = make({0, 5, 1, 5, 0, 5}, at::kInt, 2);
  const auto [rows, index, inverse] = distinct_coordinates_impl(coords);
  EXPECT_EQ(ints(rows), (Ints{0, 5, 1, 5}));
  EXPECT_EQ(ints(index), (Ints{0, 1}));
  EXPECT_EQ(ints(inverse), (Ints{0, 1, 0}));
  EXPECT_FALSE(std::get<0>(distinct_coordinates_impl(rows)).is_alias_of(rows));
}

TEST(SearchPlan, ServesManySearches) {
  const at::Tensor coords = make({0, 5, 0, 6, 1, 5}, at::kInt, 2);
  const std::vector<at::Tensor> plan = search_plan_impl(coords);
  EXPECT_EQ(ints(neighbor_search_impl(coords, plan, coords, {1})), (Ints{1, -1, -1}));
  EXPECT_EQ(ints(neighbor_search_impl(coords, plan, coords, {0})), (Ints{0, 1, 2}));
}

TEST(ReverseNeighbors, SwapsTheSidesAndSkipsGaps) {
  EXPECT_EQ(ints(reverse_neighbors_impl(make({2, -1, 0, 2, 7, 0}, at::kInt, 2), 3)),
            (Ints{1, 2, -1, -1, 0, 1}));
  EXPECT_EQ(ints(reverse_neighbors_impl(make({}, at::kInt, 2), 1)), (Ints{-1, -1}));
}

TEST(Coarsen, FloorsInIntegers) {
  const auto [cells, parents] =
      coarsen_impl(make({1, -3, 5, 1, 16777219, 9, 1, -4, -8}, at::kInt, 3), {2, 0});
  EXPECT_EQ(ints(cells), (Ints{1, -4, 0, 1, 16777218, 0}));
  EXPECT_EQ(ints(parents), (Ints{0, 1, 0}));
  EXPECT_TRUE(
      fails_with([] { coarsen_impl(make({0, INT32_MIN}, at::kInt, 2), {3}); }, {"overflow"}));
}

}  // namespace
}  // namespace voxops::test
