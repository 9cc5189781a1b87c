// Each counted kernel is held against the plain one on the live rows, which has tests of its own.

#include <ATen/OpMathType.h>
#include <ATen/ops/constant_pad_nd.h>

#include "support.h"
#include "voxops/ops/impls.h"

namespace voxops::test {
namespace {

using at::Tensor;

constexpr int64_t kBufferRows = 5000;
constexpr std::array<int64_t, 4> kLiveCounts{0, 1, 3333, kBufferRows};

Tensor count_of(int64_t rows) {
  return make({static_cast<double>(rows)}, at::kInt).squeeze();
}

/// The first `live` rows, and then rows that would overflow under any stride or offset.
Tensor with_poison(const Tensor& rows, int64_t live) {
  Tensor buffer = rows.clone();
  buffer.slice(0, live).fill_(INT32_MIN);
  return buffer;
}

/// The values of `rows`, followed by `fill` up to so many rows.
Ints filled_up(const Tensor& rows, int64_t capacity, int64_t fill = 0) {
  Ints values = ints(rows);
  values.resize(capacity * (rows.dim() == 1 ? 1 : rows.stride(0)), fill);
  return values;
}

Tensor distinct_cells(int64_t rows) {
  const Tensor cells = random(-9, 9, {4 * rows, 4}, at::kInt);
  cells.select(1, 0).remainder_(2);
  return std::get<0>(distinct_coordinates_impl(cells)).slice(0, 0, rows).contiguous();
}

std::vector<int32_t> cube_offsets() {
  std::vector<int32_t> offsets;
  for (int offset = 0; offset < 27; ++offset) {
    offsets.insert(offsets.end(), {offset % 3 - 1, offset / 3 % 3 - 1, offset / 9 - 1});
  }
  return offsets;
}

TEST(CountedDistinct, IgnoresThePadding) {
  for (const at::ScalarType dtype : kIndexTypes) {
    for (const int64_t live : kLiveCounts) {
      const Tensor rows = random(-6, 6, {kBufferRows, 3}, dtype);
      const auto [index, inverse] = unique_rows_impl(rows.slice(0, 0, live));
      const auto [distinct, got_index, got_inverse, tally] =
          counted_distinct_impl(with_poison(rows, live), count_of(live), {}, 6000);
      EXPECT_EQ(ints(tally), (Ints{index.size(0), 0}));
      EXPECT_EQ(ints(distinct), filled_up(rows.index_select(0, index), 6000));
      EXPECT_EQ(ints(got_index), filled_up(index, 6000));
      EXPECT_EQ(ints(got_inverse), filled_up(inverse, kBufferRows));
    }
  }
}

TEST(CountedDistinct, FloorsToAStrideAndReportsWhatGoesWrong) {
  const Tensor coords = with_poison(distinct_cells(kBufferRows), 3333);
  const auto [cells, inverse] = coarsen_impl(coords.slice(0, 0, 3333), {3, 2, 0});
  const auto found = counted_distinct_impl(coords, count_of(3333), {3, 2, 0}, 200);
  EXPECT_EQ(ints(std::get<0>(found)), filled_up(cells, 200));
  EXPECT_EQ(ints(std::get<2>(found)), filled_up(inverse, kBufferRows));
  EXPECT_EQ(ints(std::get<3>(found)), (Ints{cells.size(0), 0}));

  const auto cramped = counted_distinct_impl(coords, count_of(3333), {3, 2, 0}, 7);
  EXPECT_EQ(ints(std::get<3>(cramped)), (Ints{cells.size(0), 0}));
  EXPECT_EQ(ints(std::get<2>(cramped).max()), Ints{6});
  EXPECT_EQ(ints(std::get<3>(counted_distinct_impl(coords, count_of(9999), {3, 2, 0}, 200)))[1], 1);
}

TEST(CountedExpand, IgnoresThePaddingAndReportsWhatGoesWrong) {
  const Tensor cells = distinct_cells(kBufferRows);
  const std::vector<int32_t> offsets = cube_offsets();
  for (const Ints& extent : {Ints{}, Ints{2, 7, 7, 7}}) {
    for (const int64_t live : kLiveCounts) {
      const auto expand = [&](int64_t capacity) {
        return counted_expand_impl(with_poison(cells, live), count_of(live), offsets, {2, 2, 2},
                                   extent, /*with_table=*/true, capacity);
      };
      const auto [rows, table] =
          expand_impl(cells.slice(0, 0, live), offsets, {2, 2, 2}, extent, true);
      const auto [got_rows, got_table, tally] = expand(3000);
      EXPECT_EQ(ints(tally), (Ints{rows.size(0), 0}));
      EXPECT_EQ(ints(got_rows), filled_up(rows, 3000));
      EXPECT_EQ(ints(got_table), filled_up(table, 3000, -1));
      EXPECT_EQ(ints(std::get<2>(expand(2))), ints(tally));
    }
  }
  const auto overflowing =
      counted_expand_impl(with_poison(cells, 9), count_of(10), offsets, {1, 1, 1}, {}, false, 500);
  EXPECT_EQ(ints(std::get<2>(overflowing))[1], 1);
}

TEST(CountedSearch, NeitherFindsNorServesPadding) {
  const Tensor cells = distinct_cells(kBufferRows);
  for (const int64_t live : kLiveCounts) {
    const Tensor count = count_of(live);
    const Tensor rows = cells.slice(0, 0, live);
    const Tensor wanted = neighbor_search_impl(rows, search_plan_impl(rows),
                                               cells.slice(0, 0, live / 2), cube_offsets());
    const Tensor table = counted_search_impl(cells, count, counted_search_plan_impl(cells, count),
                                             cells, count_of(live / 2), cube_offsets());
    EXPECT_EQ(ints(table), filled_up(wanted, kBufferRows, -1)) << live;
  }
}

TEST(CountedGroupPoints, EndsInEmptyVoxels) {
  for (const int64_t live : kLiveCounts) {
    const Tensor coords = with_poison(random(0, 9, {kBufferRows, 3}, at::kInt), live);
    const auto [voxels, point_to_voxel, order, offsets] = group_points_impl(coords);
    const auto [got_voxels, got_point_to_voxel, got_order, got_offsets, tally] =
        counted_group_points_impl(coords, 6000);
    EXPECT_EQ(ints(tally), (Ints{voxels.size(0), 0}));
    EXPECT_EQ(ints(got_voxels), filled_up(voxels, 6000));
    EXPECT_EQ(ints(got_point_to_voxel), ints(point_to_voxel));
    EXPECT_EQ(ints(got_order), ints(order));
    EXPECT_EQ(ints(got_offsets), filled_up(offsets, 6001, live));
    EXPECT_EQ(ints(std::get<4>(counted_group_points_impl(coords, 2))), ints(tally));
  }
}

TEST(CountedHardVoxelize, EndsInEmptyVoxels) {
  const VoxelGrid grid = make_voxel_grid("test", Reals{1}, Reals{0, 0, 0, 8, 8, 8});
  const Tensor points = random(-1, 9, {kBufferRows, 4}, at::kFloat);
  const Tensor batch = make({0, 700, kBufferRows}, at::kLong);
  for (const std::optional<Tensor>& samples : {std::optional<Tensor>(), std::optional(batch)}) {
    const auto [voxels, coords, counts, slots] =
        hard_voxelize_batch_impl(points, samples, grid, 3, 400);
    const auto [got_voxels, got_coords, got_counts, got_slots, tally] =
        counted_hard_voxelize_impl(points, samples, grid, 3, 400, 900);
    EXPECT_EQ(ints(tally), (Ints{voxels.size(0), 0}));
    EXPECT_EQ(ints(got_voxels), filled_up(voxels, 900));
    EXPECT_EQ(ints(got_coords), filled_up(coords, 900));
    EXPECT_EQ(ints(got_counts), filled_up(counts, 900));
    EXPECT_EQ(ints(got_slots), ints(slots));
    EXPECT_EQ(ints(std::get<4>(counted_hard_voxelize_impl(points, samples, grid, 3, 400, 5))),
              ints(tally));
  }
}

struct CountedLayer {
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
  int64_t margin;  ///< the columns on each side of the features and the output
};

/// Small whole numbers keep every sum exact, in whatever order it is made.
void check_counted_convolution(const CountedLayer& layer, at::ScalarType dtype,
                               int64_t usual_rows) {
  constexpr int64_t kRows = 400;
  constexpr int64_t kLive = 300;
  const auto [groups, inputs, outputs, margin] = layer;
  const int64_t width = groups * outputs;
  const Tensor features = random(-1, 2, {kRows, groups * inputs + 2 * margin}, dtype)
                              .narrow(1, margin, groups * inputs);
  const Tensor weight = random(-1, 2, {27, groups, inputs, outputs}, dtype, 2);
  const Tensor table = random(-9 * kLive, kLive, {kRows, 27}, at::kInt, 3).clamp_min(-1);
  table.slice(0, kLive).fill_(-1);
  const Tensor scale = random(0, 2, {width}, at::toOpMathType(dtype), 4).mul(2).sub(1);
  const Tensor shift = random(-3, 4, {width}, scale.scalar_type(), 5);
  const Tensor residual = random(-3, 4, {kRows, width}, dtype, 6);
  const std::vector<Tensor> plan = convolution_plan_impl(table, kRows);

  const Tensor sums =
      convolution_forward_impl(features.contiguous(), weight, table, plan, {}, {}, false);
  const Tensor wanted =
      at::constant_pad_nd(sums.mul(scale).add(shift).add(residual).relu().slice(0, 0, kLive),
                          {margin, margin, 0, kRows - kLive}, 7);
  const std::vector<Tensor> packed = packed_weight_impl(weight, usual_rows);
  for (const bool reuses_table : {false, true}) {
    const Tensor whole = features.new_full({kRows, width + 2 * margin}, 7);
    counted_convolution_impl(features, weight, packed, table, plan, count_of(kLive), scale, shift,
                             residual, /*relu=*/true, {usual_rows, reuses_table},
                             whole.narrow(1, margin, width));
    EXPECT_EQ(reals(whole), reals(wanted)) << dtype << ", " << inputs << " inputs, " << usual_rows;
  }
}

TEST(CountedConvolution, WritesOnlyTheLiveRowsOfItsColumns) {
  const std::array<CountedLayer, 6> layers{
      {{1, 4, 16, 0}, {1, 32, 32, 8}, {1, 5, 7, 3}, {2, 24, 40, 8}, {8, 1, 1, 8}, {1, 72, 96, 16}}};
  for (const CountedLayer& layer : layers) {
    for (const at::ScalarType dtype : kFloatTypes) {
      check_counted_convolution(layer, dtype, 300);
    }
  }
}

TEST(CountedConvolution, GivesTheSameSumsForAnyUsualRows) {
  const std::array<CountedLayer, 6> layers{{{1, 32, 64, 0},
                                            {1, 64, 128, 0},
                                            {1, 96, 96, 0},
                                            {1, 128, 88, 8},
                                            {1, 128, 256, 0},
                                            {1, 64, 64, 3}}};
  for (const CountedLayer& layer : layers) {
    for (const int64_t usual_rows : {1, 5000, 12000, 1000000}) {
      check_counted_convolution(layer, at::kHalf, usual_rows);
    }
  }
}

}  // namespace
}  // namespace voxops::test
