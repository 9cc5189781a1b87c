// Forward, a block takes a box. It collects the box's points in row order, sorts them by cell, and
// gives a thread each channel of each cell that has some. Backward, a thread takes a few channels
// of a point, and sums what the cells of its boxes give it.

#include <cub/block/block_radix_sort.cuh>

#include "regions/boxes_of_point.cuh"
#include "regions/regions.h"
#include "support/fill.cuh"

namespace voxops::cuda {
namespace {

constexpr int kCellPoolThreads = 512;
constexpr int kCellPoolWarps = kCellPoolThreads / kWarpSize;
constexpr int kTestsPerThread = 4;
constexpr int kPointsTestedAtOnce = kTestsPerThread * kCellPoolThreads;
constexpr int kListedPerThread = 2 * kTestsPerThread;
constexpr int kMostListed = kListedPerThread * kCellPoolThreads;

/// Points of a box that wait to be pooled, each with its cell in the box.
struct ListedPoints {
  int rows[kMostListed];
  unsigned cells[kMostListed];
};

using CellSort = cub::BlockRadixSort<unsigned, kCellPoolThreads, kListedPerThread, int>;

union CellPoolStorage {
  ListedPoints listed;
  typename CellSort::TempStorage sort;
};

/// Appends those of the first kPointsTestedAtOnce `candidates` that the box holds to the `count`
/// that are listed, in row order. Returns the new count. Called by the whole block.
template <class Real>
__device__ int list_held_points(const regions::SceneView<Real>& scene,
                                const regions::BoxFrame<Real>& frame, regions::Xyz<int> grid,
                                RowSpan candidates, ListedPoints& listed, int count) {
  __shared__ int in_warps[kCellPoolWarps];
  const int first = candidates.begin + warp_id() * kTestsPerThread * kWarpSize + lane_id();
  regions::Xyz<Real> points[kTestsPerThread];
  unsigned held[kTestsPerThread];
  int in_warp = 0;
#pragma unroll
  for (int step = 0; step < kTestsPerThread; ++step) {
    points[step] = scene.point(min(first + step * kWarpSize, candidates.end - 1));
  }
#pragma unroll
  for (int step = 0; step < kTestsPerThread; ++step) {
    const bool exists = first + step * kWarpSize < candidates.end;
    held[step] = __ballot_sync(kFullWarp, exists && frame.holds(points[step]));
    in_warp += __popc(held[step]);
  }
  if (lane_id() == 0) {
    in_warps[warp_id()] = in_warp;
  }
  __syncthreads();

  const int of_warp = lane_id() < kCellPoolWarps ? in_warps[lane_id()] : 0;
  int next = count + sum_in_warp(lane_id() < warp_id() ? of_warp : 0);
#pragma unroll
  for (int step = 0; step < kTestsPerThread; ++step) {
    if ((held[step] >> lane_id() & 1) != 0) {
      const int entry = next + __popc(held[step] & lanes_below());
      listed.rows[entry] = first + step * kWarpSize;
      listed.cells[entry] = frame.cell_of(points[step], grid);
    }
    next += __popc(held[step]);
  }
  __syncthreads();
  return count + sum_in_warp(of_warp);
}

/// A stable sort, so each cell's points stay in row order. Called by the whole block.
__device__ void sort_listed_by_cell(CellPoolStorage& storage, int count, int cells_per_box) {
  const int first = static_cast<int>(threadIdx.x) * kListedPerThread;
  int rows[kListedPerThread];
  unsigned cells[kListedPerThread];
#pragma unroll
  for (int step = 0; step < kListedPerThread; ++step) {
    const bool exists = first + step < count;
    rows[step] = exists ? storage.listed.rows[first + step] : 0;
    cells[step] = exists ? storage.listed.cells[first + step] : cells_per_box;
  }
  __syncthreads();
  CellSort(storage.sort).Sort(cells, rows, 0, 32 - __clz(cells_per_box));
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kListedPerThread; ++step) {
    storage.listed.rows[first + step] = rows[step];
    storage.listed.cells[first + step] = cells[step];
  }
  __syncthreads();
}

/// Adds sorted points to their cells, which count from `first_cell`. Called by the whole block.
template <class Value>
__device__ void pool_listed(const regions::CellPoolForward<Value>& pool, int first_cell,
                            const ListedPoints& listed, int count) {
  // If a cell's points start at `entry`, calls use(cell, its earlier points, how many more fit).
  const auto with_run_at = [&](int entry, const auto& use) {
    const unsigned in_box = listed.cells[entry];
    if (entry > 0 && listed.cells[entry - 1] == in_box) {
      return;
    }
    const int cell = first_cell + static_cast<int>(in_box);
    const int earlier = pool.counts[cell];
    int length = 1;
    while (entry + length < count && length < pool.capacity &&
           listed.cells[entry + length] == in_box) {
      ++length;
    }
    use(cell, earlier, min(length, pool.capacity - earlier));
  };

  for (int64_t item = threadIdx.x; item < count * pool.channels; item += kCellPoolThreads) {
    const int entry = static_cast<int>(item / pool.channels);
    with_run_at(entry, [&](int cell, int earlier, int fresh) {
      pool.add(cell, item - entry * pool.channels, earlier, listed.rows + entry, fresh);
    });
  }
  __syncthreads();  // All channels have read the counts.
  for (int entry = static_cast<int>(threadIdx.x); entry < count; entry += kCellPoolThreads) {
    with_run_at(entry, [&](int cell, int earlier, int fresh) {
      pool.count(cell, earlier, listed.rows + entry, fresh);
    });
  }
  __syncthreads();
}

template <class Real, class Value>
__global__ __launch_bounds__(kCellPoolThreads) void pool_box_cells(
    regions::SceneView<Real> scene, regions::CellPoolForward<Value> pool) {
  __shared__ CellPoolStorage storage;
  const int box = static_cast<int>(blockIdx.x);
  const int cells = pool.cells_per_box();
  const int first_cell = box * cells;
  Value* pooled = pool.pooled + first_cell * pool.channels;
  fill_in_block(pooled, cells * pool.channels, 0);
  fill_in_block(pool.counts + first_cell, cells, 0);
  fill_in_block(pool.decisive_rows + first_cell * pool.rows_per_cell(),
                cells * pool.rows_per_cell(), 0xFF);

  const auto frame = regions::BoxFrame<Real>::of(scene.box(box));
  // The list is pooled whenever it may lack room for the next points, and after the last ones.
  int count = 0;
  for (RowSpan rest = scene.points_beside(box); rest.size() > 0;) {
    count = list_held_points(scene, frame, pool.grid, rest, storage.listed, count);
    rest.begin += kPointsTestedAtOnce;
    if (count > (rest.size() > 0 ? kMostListed - kPointsTestedAtOnce : 0)) {
      sort_listed_by_cell(storage, count, cells);
      pool_listed(pool, first_cell, storage.listed, count);
      count = 0;
    }
  }

  if (pool.reduce == MEAN) {
    __syncthreads();  // A box without a sample has met no barrier since the fills.
    for (int cell = static_cast<int>(threadIdx.x); cell < cells; cell += kCellPoolThreads) {
      pool.divide_by_count(first_cell + cell);
    }
  }
}

constexpr int kSharedOutChannels = 8;

/// The backward pass. A block takes kSharedOutChannels channels of one of the `tiles` of points.
template <class Real, class Value>
__global__ __launch_bounds__(kBlockThreads) void share_out_cells(
    regions::SceneView<Real> scene, regions::CellPoolBackward<Value> pool, unsigned tiles) {
  const int tile = static_cast<int>(blockIdx.x % tiles);
  const int64_t first_channel = int64_t{blockIdx.x / tiles} * kSharedOutChannels;
  const int row = tile * kBlockThreads + static_cast<int>(threadIdx.x);
  Value sums[kSharedOutChannels] = {};
  visit_boxes_of_point(scene, tile, [&](const HoldingBox<Real>& box) {
    const int cell =
        box.row * pool.cells_per_box() + box.frame.cell_of(scene.point(row), pool.grid);
#pragma unroll
    for (int step = 0; step < kSharedOutChannels; ++step) {
      // Repeating the last channel needs no branch, so all loads are in flight together.
      sums[step] += pool.share(cell, min(first_channel + step, pool.channels - 1), row);
    }
    return true;
  });
#pragma unroll
  for (int step = 0; step < kSharedOutChannels; ++step) {
    if (row < scene.point_rows.rows && first_channel + step < pool.channels) {
      pool.features_grad[row * pool.channels + first_channel + step] = sums[step];
    }
  }
}

}  // namespace

template <class Real, class Value>
void CellPoolLaunchers<Real, Value>::forward(Context& context,
                                             const regions::SceneView<Real>& scene,
                                             const regions::CellPoolForward<Value>& pool) {
  launch_blocks<pool_box_cells<Real, Value>>(
      context, "pool_box_cells", {.blocks = scene.box_rows.rows, .threads = kCellPoolThreads},
      scene, pool);
}

template <class Real, class Value>
void CellPoolLaunchers<Real, Value>::backward(Context& context,
                                              const regions::SceneView<Real>& scene,
                                              const regions::CellPoolBackward<Value>& pool) {
  const unsigned tiles = ceil_div(scene.point_rows.rows, kBlockThreads);
  launch_blocks<share_out_cells<Real, Value>>(
      context, "share_out_cells", {.blocks = tiles * ceil_div(pool.channels, kSharedOutChannels)},
      scene, pool, tiles);
}

template struct CellPoolLaunchers<float, float>;
template struct CellPoolLaunchers<float, double>;
template struct CellPoolLaunchers<double, float>;
template struct CellPoolLaunchers<double, double>;

}  // namespace voxops::cuda
