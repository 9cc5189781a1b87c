#pragma once

// A search that measures every pair, for any number of columns. It is tiled like a matrix product:
// a block brings some columns of its queries and of a tile of points into shared memory, and each
// thread sums 4 x 4 distances. The differences are squared one by one, because a true matrix
// product would cancel the digits that tell near points apart.

#include "points/best_keys.cuh"
#include "support/dtypes.cuh"

namespace voxops::cuda {

inline constexpr int kQueriesPerWarp = 4;
inline constexpr int kPointsPerLane = 4;
inline constexpr int kQueriesPerTile = kQueriesPerWarp * kBlockThreads / kWarpSize;
inline constexpr int kPointsPerTile = kPointsPerLane * kWarpSize;
inline constexpr int kColumnsPerTile = 16;

/// Some columns of `kRows` rows, column by column, so that a thread reads four rows in one load.
template <class Real, int kRows>
struct ColumnTile {
  using FourRows = Pack<Real, 4>;

  FourRows columns[kColumnsPerTile][kRows / 4 + 1];  // The padding spreads stores over the banks.

  /// Loads the rows from `rows.begin` on, with NaN after `rows.end`. Called by the whole block.
  __device__ void load(const PointBatch<Real>& cloud, RowSpan rows, int first_column) {
    const int column = threadIdx.x % kColumnsPerTile;
    if (first_column + column >= cloud.columns) {
      return;
    }
#pragma unroll
    for (int step = 0; step < kRows * kColumnsPerTile / kBlockThreads; ++step) {
      const int place = (step * kBlockThreads + threadIdx.x) / kColumnsPerTile;
      const int64_t row = rows.begin + place;
      columns[column][place / 4].lane[place % 4] =
          row < rows.end ? cloud.data[row * cloud.columns + first_column + column]
                         : std::numeric_limits<Real>::quiet_NaN();
    }
  }
};

/// The squared distances from a warp's queries to a lane's points.
template <class Real>
struct PairDistances {
  Real squared[kQueriesPerWarp][kPointsPerLane];
};

/// Measures from the first kQueriesPerTile `queries` to the first kPointsPerTile `candidates`. A
/// pair that does not exist gets NaN. Called by the whole block.
template <class Real>
__device__ PairDistances<Real> measure_tile(const Search<Real>& search, RowSpan queries,
                                            RowSpan candidates) {
  __shared__ ColumnTile<Real, kQueriesPerTile> query_tile;
  __shared__ ColumnTile<Real, kPointsPerTile> point_tile;
  PairDistances<Real> sums{};
  for (int first = 0; first < search.points.columns; first += kColumnsPerTile) {
    __syncthreads();  // Slower warps may still read the tiles of the step before.
    query_tile.load(search.queries, queries, first);
    point_tile.load(search.points, candidates, first);
    __syncthreads();
    const int columns = min(search.points.columns - first, kColumnsPerTile);
#pragma unroll 4
    for (int column = 0; column < columns; ++column) {
      const auto of_queries = query_tile.columns[column][warp_id()];
      const auto of_points = point_tile.columns[column][lane_id()];
#pragma unroll
      for (int query = 0; query < kQueriesPerWarp; ++query) {
#pragma unroll
        for (int point = 0; point < kPointsPerLane; ++point) {
          const Real difference = of_queries.lane[query] - of_points.lane[point];
          sums.squared[query][point] += difference * difference;
        }
      }
    }
  }
  return sums;
}

/// Offers the block's `queries` all points of one sample. A warp's lists belong to the queries from
/// `first_query` on. Called by the whole block.
template <class Real, class Rule>
__device__ void offer_sample(const Search<Real>& search, const Rule& rule, RowSpan queries,
                             int first_query, int sample,
                             BestKeys<typename Rule::Key> (&best)[kQueriesPerWarp]) {
  const RowSpan members = search.queries.rows.of(sample).within(queries);
  const RowSpan candidates = members.size() > 0 ? search.points.rows.of(sample) : RowSpan{};
  for (int first = candidates.begin; first < candidates.end; first += kPointsPerTile) {
    PairDistances<Real> pairs = measure_tile(search, queries, {first, candidates.end});
    // An offer is long, so this loop is not unrolled. It shifts the distances, since an index that
    // varies would move them out of the registers.
#pragma unroll 1
    for (int point = 0; point < kPointsPerLane; ++point) {
      const int row = first + lane_id() * kPointsPerLane + point;
#pragma unroll
      for (int query = 0; query < kQueriesPerWarp; ++query) {
        Real(&squared)[kPointsPerLane] = pairs.squared[query];
        if (members.has(first_query + query)) {
          best[query].offer(rule.key_of(squared[0], row));
        }
#pragma unroll
        for (int next = 1; next < kPointsPerLane; ++next) {
          squared[next - 1] = squared[next];
        }
      }
    }
  }
}

/// A block takes a tile of queries, which may belong to several samples.
template <class Real, class Rule>
__global__ __launch_bounds__(kBlockThreads) void search_all_pairs(Search<Real> search, Rule rule) {
  const SampleRows all = search.queries.rows;
  const int tile_begin = static_cast<int>(blockIdx.x) * kQueriesPerTile;
  const RowSpan queries = RowSpan{tile_begin, tile_begin + kQueriesPerTile}.within({0, all.rows});
  const int first_query = tile_begin + warp_id() * kQueriesPerWarp;
  const int first_sample = all.first_reaching(tile_begin);

  BestKeys<typename Rule::Key> best[kQueriesPerWarp];
  bool may_find = true;
  for (int first_slot = 0; first_slot < search.k; first_slot += kWarpSize) {
#pragma unroll
    for (auto& list : best) {
      list.start_pass(search.k - first_slot);
    }
    for (int sample = first_sample;
         may_find && sample < all.samples && all.start_of(sample) < queries.end; ++sample) {
      offer_sample(search, rule, queries, first_query, sample, best);
    }
    bool any_is_full = false;
#pragma unroll
    for (int place = 0; place < kQueriesPerWarp; ++place) {
      if (const int query = first_query + place; query < queries.end) {
        const int sample = all.sample_with(query);
        store_pass(search, rule, query, first_slot, best[place].mine(),
                   sample < 0 ? 0 : search.points.rows.zero_of(sample));
      }
      any_is_full |= best[place].finish_pass();
    }
    may_find = __syncthreads_or(any_is_full) != 0;
  }
}

template <class Real, class Rule>
void launch_all_pairs_search(Context& context, const Search<Real>& search, const Rule& rule) {
  launch_blocks<search_all_pairs<Real, Rule>>(
      context, "search_all_pairs", {.blocks = ceil_div(search.queries.rows.rows, kQueriesPerTile)},
      search, rule);
}

}  // namespace voxops::cuda
