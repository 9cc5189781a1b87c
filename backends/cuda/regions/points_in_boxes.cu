// A thread has one point. Its block prepares the boxes in shared memory, a thread for each, and
// drops those that miss the bounds of the block's points. Scans list neighbours together, so few
// boxes are left.

#include "regions/regions.h"
#include "support/fill.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

constexpr int kPointTileWarps = kBlockThreads / kWarpSize;

template <class Real>
__device__ regions::Xyz<Real> xyz_of_partner(regions::Xyz<Real> mine, int lane_mask) {
  return {__shfl_xor_sync(kFullWarp, mine.x, lane_mask),
          __shfl_xor_sync(kFullWarp, mine.y, lane_mask),
          __shfl_xor_sync(kFullWarp, mine.z, lane_mask)};
}

/// The bounds of the points of all threads. Called once, by the whole block.
template <class Real>
__device__ regions::Bounds<Real> bounds_of_point_tile(regions::Xyz<Real> point) {
  __shared__ regions::Bounds<Real> of_warps[kPointTileWarps];
  auto bounds = regions::Bounds<Real>::none();
  bounds.include({.low = point, .high = point});
  for (int lane_mask = 1; lane_mask < kWarpSize; lane_mask *= 2) {
    bounds.include({.low = xyz_of_partner(bounds.low, lane_mask),
                    .high = xyz_of_partner(bounds.high, lane_mask)});
  }
  if (lane_id() == 0) {
    of_warps[warp_id()] = bounds;
  }
  __syncthreads();
  for (const regions::Bounds<Real>& of_warp : of_warps) {
    bounds.include(of_warp);
  }
  return bounds;
}

__device__ int row_of_tile_thread() {
  return blockIdx.x * kBlockThreads + threadIdx.x;
}

/// Calls visit(box's number in results) for the boxes that hold this thread's point, in ascending
/// order, for as long as it returns true. Called once, by the whole block.
template <class Real, class Visit>
__device__ void visit_boxes_of_point(const regions::SceneView<Real>& scene, const Visit& visit) {
  __shared__ regions::BoxFrame<Real> frames[kBlockThreads];
  __shared__ unsigned near_boxes[kPointTileWarps];  // Each of the frames has a bit.
  const SampleRows points = scene.point_rows;
  const int tile_begin = blockIdx.x * kBlockThreads;
  const int tile_end = min(tile_begin + kBlockThreads, points.rows);
  const int row = row_of_tile_thread();
  // Threads past the end repeat the last point, which leaves the bounds as they are.
  const regions::Xyz<Real> point = scene.point(min(row, tile_end - 1));
  const regions::Bounds<Real> bounds = bounds_of_point_tile(point);

  // The limits of both loops are the same for all threads, as the barriers need.
  for (int sample = points.first_reaching(tile_begin);
       sample < points.samples && points.start_of(sample) < tile_end; ++sample) {
    const RowSpan boxes = scene.box_rows.of(sample);
    const int zero = scene.box_rows.zero_of(sample);
    bool is_searching = points.of(sample).has(row);
    for (int first = boxes.begin; first < boxes.end; first += kBlockThreads) {
      bool is_near = false;
      if (const int box = first + threadIdx.x; box < boxes.end) {
        const auto frame = regions::BoxFrame<Real>::of(scene.box(box));
        frames[threadIdx.x] = frame;
        is_near = !frame.misses(bounds);
      }
      const unsigned near_in_warp = __ballot_sync(kFullWarp, is_near);
      if (lane_id() == 0) {
        near_boxes[warp_id()] = near_in_warp;
      }
      __syncthreads();
      for (int word = 0; word < kPointTileWarps; ++word) {
        for (unsigned bits = near_boxes[word]; bits != 0 && is_searching; bits &= bits - 1) {
          const int place = word * kWarpSize + __ffs(bits) - 1;
          if (frames[place].holds(point)) {
            is_searching = visit(first + place - zero);
          }
        }
      }
      __syncthreads();  // The next round overwrites what slower threads still read.
    }
  }
}

template <class Real>
__global__ __launch_bounds__(kBlockThreads) void find_first_box(regions::SceneView<Real> scene,
                                                                int32_t* first) {
  int found = -1;
  visit_boxes_of_point(scene, [&](int box) {
    found = box;
    return false;
  });
  if (const int row = row_of_tile_thread(); row < scene.point_rows.rows) {
    first[row] = found;
  }
}

template <class Real>
__global__ __launch_bounds__(kBlockThreads) void set_box_flags(regions::SceneView<Real> scene,
                                                               BoxMaskOutput mask) {
  visit_boxes_of_point(scene, [&](int box) {
    // The mask starts as zeros, and the lowest byte of an int32 comes first.
    const int64_t flag = row_of_tile_thread() * mask.columns + box;
    static_cast<uint8_t*>(mask.flags)[flag * mask.flag_bytes] = 1;
    return true;
  });
}

}  // namespace

template <class Real>
void launch_first_box(Context& context, const regions::SceneView<Real>& scene, int32_t* first) {
  launch_blocks<find_first_box<Real>>(context, "find_first_box",
                                      {.blocks = ceil_div(scene.point_rows.rows, kBlockThreads)},
                                      scene, first);
}

template <class Real>
void launch_box_mask(Context& context, const regions::SceneView<Real>& scene,
                     const BoxMaskOutput& mask) {
  fill_bytes(context, mask.flags, scene.point_rows.rows * mask.columns * mask.flag_bytes, 0);
  launch_blocks<set_box_flags<Real>>(context, "set_box_flags",
                                     {.blocks = ceil_div(scene.point_rows.rows, kBlockThreads)},
                                     scene, mask);
}

template void launch_first_box(Context&, const regions::SceneView<float>&, int32_t*);
template void launch_first_box(Context&, const regions::SceneView<double>&, int32_t*);
template void launch_box_mask(Context&, const regions::SceneView<float>&, const BoxMaskOutput&);
template void launch_box_mask(Context&, const regions::SceneView<double>&, const BoxMaskOutput&);

}  // namespace voxops::cuda
