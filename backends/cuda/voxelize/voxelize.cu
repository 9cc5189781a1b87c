#include "voxelize/voxelize.h"

#include <cub/block/block_scan.cuh>

#include "support/row_numbering.cuh"

namespace voxops::cuda {
namespace {

template <class T>
__device__ void locate(const Cloud& cloud, int64_t point, int32_t* zyx) {
  const T* xyz = static_cast<const T*>(cloud.points) + point * cloud.columns;
  cloud.grid.locate<Real<T>>(xyz[0], xyz[1], xyz[2], zyx);
}

template <class T>
__global__ void locate_points(Cloud cloud, int32_t* cells) {
  for_each_item(cloud.samples.points,
                [&](int64_t point) { locate<T>(cloud, point, cells + 3 * point); });
}

/// Each sample keeps at most `max_voxels`. Writes how many the samples before each one keep, and
/// returns how many all keep. Called by one whole block.
__device__ int count_kept_voxels(const Samples& samples, const RowNumbering& numbering,
                                 int max_voxels, int* kept_before) {
  using Scan = cub::BlockScan<int, kTeamThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  int total = 0;
  for (int first = 0; first < samples.count; first += kTeamThreads) {
    const int sample = first + threadIdx.x;
    const int found = sample < samples.count
                          ? numbering.distinct_before(samples.start_of(sample + 1)) -
                                numbering.distinct_before(samples.start_of(sample))
                          : 0;
    int before = 0;
    int sum = 0;
    Scan(storage).ExclusiveSum(min(found, max_voxels), before, sum);
    if (sample < samples.count) {
      kept_before[sample] = total + before;
    }
    total += sum;
    __syncthreads();
  }
  return total;
}

/// A point's cell. RowNumbering compares it as a row of four words.
struct alignas(16) SampleCell {
  int32_t sample;
  int32_t zyx[3];  ///< all -1 outside the grid
};

/// Numbers the voxels by first occurrence, drops those after a sample's first `max_voxels`, and
/// posts how many are kept.
template <class T>
VOXOPS_COOPERATIVE_DENSE void number_voxels(Cloud cloud, int max_voxels, SampleCell* cells,
                                            RowNumbering numbering, int* kept_before,
                                            int32_t* point_to_voxel, Mailbox* mailbox) {
  const Samples& samples = cloud.samples;
  for_each_item(samples.points, [&](int64_t point) {
    SampleCell cell{.sample = samples.holding(point)};
    locate<T>(cloud, point, cell.zyx);
    cells[point] = cell;
  });
  const WordRows<4> rows{.data = reinterpret_cast<const WordRows<4>::Words*>(cells), .packs = 1};
  const int found = numbering.build(rows, [=](int point) { return cells[point].zyx[2] >= 0; });

  // A single cloud needs no sum over samples, so its count is posted without waiting for a barrier.
  const bool batched = samples.count > 1;
  if (!batched) {
    post_count(mailbox, min(found, max_voxels));
  }
  grid_barrier();
  if (batched) {
    if (blockIdx.x == 0) {
      post_count(mailbox, count_kept_voxels(samples, numbering, max_voxels, kept_before));
    }
    grid_barrier();
  }

  for_each_item(samples.points, [&](int64_t point) {
    const int first = numbering.first_of(point);
    int voxel = -1;
    if (first != RowNumbering::kSkipped) {
      const int sample = batched ? cells[point].sample : 0;
      const int place =
          numbering.distinct_before(first) - numbering.distinct_before(samples.start_of(sample));
      if (place < max_voxels) {
        voxel = (batched ? kept_before[sample] : 0) + place;
      }
    }
    point_to_voxel[point] = voxel;
  });
}

/// Its three loops do not depend on each other. They write the voxels' slots, their counts, and
/// each point's slot, with the coordinates from each voxel's first point.
template <class T, int kLanes>
__global__ void fill_voxels(Cloud cloud, FillArguments arguments) {
  using Values = Pack<T, kLanes>;
  const int32_t* order = arguments.order;
  const int32_t* offsets = arguments.offsets;
  const int max_points = arguments.max_points;
  const int64_t packs = cloud.columns / kLanes;

  for_each_item(int64_t{arguments.voxel_count} * max_points * packs, [&](int64_t item) {
    const auto slot = static_cast<int>(item / packs);
    const int voxel = slot / max_points;
    const int position = offsets[voxel] + slot % max_points;
    Values values{};
    if (position < offsets[voxel + 1]) {
      values =
          static_cast<const Values*>(cloud.points)[order[position] * packs + item - slot * packs];
    }
    static_cast<Values*>(arguments.voxels)[item] = values;
  });

  const int columns = cloud.samples.offsets != nullptr ? 4 : 3;
  for_each_item(arguments.voxel_count, [&](int64_t voxel) {
    const int points = offsets[voxel + 1] - offsets[voxel];
    arguments.counts[voxel] = min(points, max_points);
    // Only the padding of a counted call has no points, so the last loop leaves it no coordinates.
    for (int column = 0; points == 0 && column < columns; ++column) {
      arguments.coords[voxel * columns + column] = 0;
    }
  });

  for_each_item(offsets[arguments.voxel_count], [&](int64_t position) {
    const int point = order[position];
    const int64_t voxel = arguments.point_to_slot[point];
    const int place = position - offsets[voxel];
    arguments.point_to_slot[point] = place < max_points ? voxel * max_points + place : -1;
    if (place == 0) {
      int32_t* coords = arguments.coords + voxel * columns;
      if (cloud.samples.offsets != nullptr) {
        *coords++ = cloud.samples.holding(point);
      }
      locate<T>(cloud, point, coords);
    }
  });
}

}  // namespace

void launch_locate_points(Context& context, const Cloud& cloud, int32_t* cells) {
  with_float(cloud.type, [&]<class T>(T) {
    launch<locate_points<T>>(context, "locate_points", cloud.samples.points, cloud, cells);
  });
}

int launch_number_voxels(Context& context, const Cloud& cloud, int max_voxels,
                         int32_t* point_to_voxel) {
  const int points = cloud.samples.points;
  const RowNumbering numbering(context, points);
  SampleCell* cells = nullptr;
  int* kept_before = nullptr;
  std::tie(cells, kept_before) = context.scratch<SampleCell, int>(points, cloud.samples.count);
  with_float(cloud.type, [&]<class T>(T) {
    launch_cooperative<number_voxels<T>>(context, "number_voxels", points, cloud, max_voxels, cells,
                                         numbering, kept_before, point_to_voxel,
                                         context.open_mailbox());
  });
  return context.posted_rows();
}

void launch_fill_voxels(Context& context, const Cloud& cloud, const FillArguments& arguments) {
  with_float(cloud.type, [&]<class T>(T) {
    with_lanes<T>(cloud.columns, {cloud.points, arguments.voxels},
                  [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                    const int64_t packs = int64_t{arguments.voxel_count} * arguments.max_points *
                                          (cloud.columns / kLanes);
                    launch<fill_voxels<T, kLanes>>(context, "fill_voxels",
                                                   std::max<int64_t>(packs, cloud.samples.points),
                                                   cloud, arguments);
                  });
  });
}

}  // namespace voxops::cuda
