#include <algorithm>
#include <numeric>

#include "support.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/coordinates/coordinates_impl.h"

namespace voxops::test {
namespace {

using at::Tensor;
using Offsets = std::vector<int32_t>;

constexpr int64_t kLargestExtent = int64_t{1} << 31;

/// The arguments of expand_impl.
struct Expansion {
  Tensor coords;
  Offsets offsets;
  Ints grid;
  Ints extent = {};

  int64_t volume() const { return std::ssize(offsets) / std::ssize(grid); }

  std::tuple<Tensor, Tensor> run(bool with_table) const {
    return expand_impl(coords, offsets, grid, extent, with_table);
  }

  bool counts(const Ints& sum) const {
    for (size_t column = 0; column < sum.size(); ++column) {
      const bool on_grid = column == 0 || sum[column] % grid[column - 1] == 0;
      const bool inside = extent.empty() || (sum[column] >= 0 && sum[column] < extent[column]);
      if (!on_grid || !inside) {
        return false;
      }
    }
    return true;
  }

  /// The rows and the table, from trying every sum in turn.
  std::pair<Ints, Ints> by_brute_force() const {
    const Ints seeds = ints(coords);
    const int64_t columns = coords.size(1);
    std::map<Ints, int64_t> numbers;
    Ints rows;
    Ints table;
    Ints sum;
    for (int64_t seed = 0; seed < coords.size(0); ++seed) {
      for (int64_t offset = 0; offset < volume(); ++offset) {
        sum.assign(seeds.begin() + seed * columns, seeds.begin() + (seed + 1) * columns);
        for (int64_t axis = 0; axis + 1 < columns; ++axis) {
          sum[1 + axis] += offsets[offset * (columns - 1) + axis];
        }
        if (!counts(sum)) {
          continue;
        }
        const auto [found, is_new] = numbers.try_emplace(sum, std::ssize(numbers));
        if (is_new) {
          rows.insert(rows.end(), sum.begin(), sum.end());
          table.insert(table.end(), volume(), -1);
        }
        table[found->second * volume() + offset] = seed;
      }
    }
    return {rows, table};
  }
};

void expect_int32_matrix(const Tensor& actual, const Ints& expected, int64_t columns) {
  ASSERT_EQ(actual.sizes().vec(), (Ints{std::ssize(expected) / columns, columns}));
  EXPECT_EQ(actual.scalar_type(), at::kInt);
  EXPECT_TRUE(actual.is_contiguous());
  EXPECT_EQ(ints(actual), expected);
}

/// The distinct rows, in their order.
Tensor without_repeats(const Tensor& rows) {
  Ints firsts;
  for (const auto& [row, places] : members(rows)) {
    firsts.push_back(places[0]);
  }
  std::ranges::sort(firsts);
  return rows.index_select(0, at::tensor(firsts).to(device()));
}

/// Checks the rows as they are without a table, and then, unaligned and distinct, with one.
void expect_brute_force_expansion(Expansion expansion) {
  const Tensor given = expansion.coords;
  expansion.coords = unaligned(without_repeats(given));
  const auto [rows, table] = expansion.by_brute_force();
  const auto [tabled_rows, actual_table] = expansion.run(/*with_table=*/true);
  expect_int32_matrix(tabled_rows, rows, given.size(1));
  expect_int32_matrix(actual_table, table, expansion.volume());

  expansion.coords = given;  // A repeated row finds nothing new.
  const auto [actual_rows, no_table] = expansion.run(/*with_table=*/false);
  expect_int32_matrix(actual_rows, rows, given.size(1));
  EXPECT_FALSE(no_table.defined());
}

/// The offsets of a cube in three dimensions, with `steps` along each axis.
Offsets cube_of(const Offsets& steps) {
  Offsets offsets;
  for (const int32_t x : steps) {
    for (const int32_t y : steps) {
      for (const int32_t z : steps) {
        offsets.insert(offsets.end(), {x, y, z});
      }
    }
  }
  return offsets;
}

/// Rows of two samples in three dimensions, whose axes are multiples of `stride`.
Tensor strided_rows(int64_t rows, int64_t low, int64_t end, int64_t stride) {
  const Tensor coords = random(low, end, {rows, 4}, at::kInt).cpu().mul(stride);
  coords.select(1, 0).copy_(random(0, 2, {rows}, at::kInt, 2));
  return coords.to(device());
}

TEST(Expand, OrdersSumsByRowAndThenByOffset) {
  const Expansion expansion{
      .coords = make({0, 5, 0, 3, 1, 4}, at::kInt, 2), .offsets = {1, 0, -1}, .grid = {2}};
  const auto [rows, table] = expansion.run(/*with_table=*/true);
  EXPECT_EQ(ints(rows), (Ints{0, 6, 0, 4, 0, 2, 1, 4}));
  EXPECT_EQ(ints(table), (Ints{0, -1, -1, 1, -1, 0, -1, -1, 1, -1, 2, -1}));
}

TEST(Expand, MatchesBruteForceInAnyDimension) {
  for (const int64_t dimension : {1, 2, 3, 4, 7, kMaxDimensions}) {
    // In many dimensions, sums meet only if values are few, and count only if few axes are tight.
    const int64_t reach = dimension <= 4 ? 9 : 2;
    Ints coarse(dimension, 1);
    coarse.at(0) = 2;
    coarse.at(dimension - 1) = 3;
    Ints box(1 + dimension, kLargestExtent);
    box.at(0) = box.at(dimension) = reach - 1;
    for (const int64_t volume : {1, 8, 33, 70}) {
      const Offsets offsets = values_as<int32_t>(random(-1, 3, {volume, dimension}, at::kInt, 3));
      for (const int64_t rows : {0, 1, 150}) {
        SCOPED_TRACE(c10::str(dimension, " dimensions, ", volume, " offsets, ", rows, " rows"));
        const Tensor coords = random(-reach / 3, reach, {rows, 1 + dimension}, at::kInt);
        for (const Ints& grid : {Ints(dimension, 1), coarse}) {
          expect_brute_force_expansion({coords, offsets, grid});
          expect_brute_force_expansion({coords, offsets, grid, box});
        }
      }
    }
  }
}

TEST(Expand, MapsStridedLayersOfManyRows) {
  for (const int32_t stride : {1, 4}) {
    SCOPED_TRACE(c10::str("tensor stride ", stride));
    expect_brute_force_expansion({.coords = strided_rows(30'000, 0, 40, stride),
                                  .offsets = cube_of({stride, 0, -stride}),
                                  .grid = Ints(3, 2 * stride),
                                  .extent = {2, 40 * stride, 39 * stride, 30 * stride}});
  }
  expect_brute_force_expansion({.coords = strided_rows(10'000, -40, 40, 1),
                                .offsets = cube_of({-2, -1, 0, 1, 2}),
                                .grid = {3, 5, 6}});
}

TEST(Expand, GrowsManyRows) {
  const Tensor coords = strided_rows(10'000, -12, 12, 2);
  expect_brute_force_expansion({coords, cube_of({0, 1}), Ints(3, 1)});  // No two sums are equal.
  expect_brute_force_expansion({coords, cube_of({-2, 0, 2}), Ints(3, 1)});  // Most are.
  expect_brute_force_expansion({strided_rows(70'000, 0, 1, 1), cube_of({0, 1}), Ints(3, 1)});
}

TEST(Expand, TakesKernelsUpToTheLargest) {
  expect_brute_force_expansion({.coords = strided_rows(30, -4, 4, 1),
                                .offsets = cube_of({-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5}),
                                .grid = {2, 1, 3}});
  const Offsets largest = values_as<int32_t>(random(-3, 4, {kMaxKernelVolume}, at::kInt));
  expect_brute_force_expansion({make({0, 1, 0, -2}, at::kInt, 2), largest, {2}});
}

TEST(Expand, FindsNothingWhereNoSumCounts) {
  const Tensor coords = strided_rows(500, 0, 9, 2);
  expect_brute_force_expansion({coords, cube_of({-1, 1}), Ints(3, 2)});
  expect_brute_force_expansion({coords, cube_of({0, 1}), Ints(3, 1), {2, 9, 0, 9}});
  expect_brute_force_expansion({coords, cube_of({0, 1}), Ints(3, 1), {0, 9, 9, 9}});
}

TEST(Expand, ReachesBothEndsOfInt32) {
  const Tensor inside =
      make({INT32_MIN, INT32_MAX - 1, INT32_MAX, INT32_MIN + 1, -1, 0}, at::kInt, 2);
  const Tensor ends = make({0, INT32_MAX, 0, INT32_MIN, INT32_MAX, 0, 0, -1, -1, 0}, at::kInt, 2);
  for (const int64_t step : {1, 2, 3, 1 << 30, INT32_MAX}) {
    SCOPED_TRACE(c10::str("grid ", step));
    expect_brute_force_expansion({inside, {-1, 0, 1}, {step}});
    // Sums that leave int32 are outside every extent, wherever they would wrap round to.
    expect_brute_force_expansion(
        {ends, {-INT32_MAX, -1, 0, 1, INT32_MAX}, {step}, Ints(2, kLargestExtent)});
  }
}

TEST(Expand, OverflowsOnlyBySumsThatCount) {
  const auto overflows = [](const Expansion& expansion) {
    return fails_with([&] { expansion.run(/*with_table=*/false); }, {"overflow"}) &&
           fails_with([&] { expansion.run(/*with_table=*/true); }, {"overflow"});
  };
  const Tensor top = make({0, INT32_MAX}, at::kInt, 2);
  const Tensor bottom = make({0, INT32_MIN}, at::kInt, 2);
  EXPECT_TRUE(overflows({top, {0, 1}, {1}}));
  EXPECT_TRUE(overflows({top, {INT32_MAX}, {INT32_MAX}}));
  // 3 divides -2^31 - 1 and 2^31 + 1, but not what they wrap round to.
  EXPECT_TRUE(overflows({bottom, {-1}, {3}}));
  EXPECT_TRUE(overflows({top, {2}, {3}}));
  // It does not divide 2^31 + 3 or -2^31 - 2, but what they wrap round to.
  expect_brute_force_expansion({top, {-1, 4}, {3}});
  expect_brute_force_expansion({bottom, {-2, 2}, {3}});
  // One axis overflows, but another is off the grid.
  expect_brute_force_expansion({make({0, INT32_MAX, 1}, at::kInt, 3), {1, 0, 0, 1}, {1, 2}});

  const Tensor many = without_repeats(strided_rows(20'000, 0, 50, 1));
  many[15'000][3].fill_(INT32_MAX);
  EXPECT_TRUE(overflows({many, cube_of({0, 1}), Ints(3, 2)}));
}

TEST(Expand, RefusesATableThatIsTooLarge) {
  Expansion expansion{make({0, 0}, at::kInt, 2), Offsets(kMaxKernelVolume), {1}};
  std::iota(expansion.offsets.begin(), expansion.offsets.end(), 0);
  EXPECT_EQ(std::get<0>(expansion.run(/*with_table=*/false)).size(0), kMaxKernelVolume);
  EXPECT_TRUE(fails_with([&] { expansion.run(/*with_table=*/true); }, {"131072 rows", "at most"}));
}

}  // namespace
}  // namespace voxops::test
