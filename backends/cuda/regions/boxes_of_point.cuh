#pragma once

// A thread has one point, and a block a *tile* of consecutive points. The block prepares the boxes,
// a thread for each, and lists those that meet the bounds of its points. Each warp then drops those
// that miss the bounds of its own. Scans list neighbours together, so few boxes are left.

#include "support/warp.cuh"
#include "voxops/ops/regions/scene_view.h"

namespace voxops::cuda {

inline constexpr int kPointTileWarps = kBlockThreads / kWarpSize;

/// The bounds of the points of a thread's warp, and of its whole block.
template <class Real>
struct TileBounds {
  regions::Bounds<Real> of_warp;
  regions::Bounds<Real> of_block;

  /// Called once, by the whole block.
  __device__ explicit TileBounds(regions::Xyz<Real> point) {
    using Bounds = regions::Bounds<Real>;
    __shared__ Bounds of_warps[kPointTileWarps];
    const auto join = [](Bounds bounds, const Bounds& other) {
      bounds.include(other);
      return bounds;
    };
    of_warp = combine_in_warp(join(Bounds::none(), {.low = point, .high = point}), join);
    if (lane_id() == 0) {
      of_warps[warp_id()] = of_warp;
    }
    __syncthreads();
    of_block = combine_in_warp<kPointTileWarps>(of_warps[lane_id() % kPointTileWarps], join);
  }
};

/// Boxes in ascending order. A frame is read 16 bytes at a time.
template <class Real>
struct NearBoxes {
  struct alignas(16) Frame : regions::BoxFrame<Real> {};

  Frame frames[kBlockThreads];
  int rows[kBlockThreads];
  int in_warps[kPointTileWarps];

  /// Lists those of the first kBlockThreads `boxes` that may hold a point within `bounds`, and
  /// returns their number. Called by the whole block, which may still be reading the last list.
  __device__ int fill(const regions::SceneView<Real>& scene, RowSpan boxes,
                      const regions::Bounds<Real>& bounds) {
    const int row = boxes.begin + static_cast<int>(threadIdx.x);
    Frame frame{};
    if (row < boxes.end) {
      frame = {regions::BoxFrame<Real>::of(scene.box(row))};
    }
    const bool is_near = row < boxes.end && !frame.misses(bounds);
    const unsigned lanes = __ballot_sync(kFullWarp, is_near);
    if (lane_id() == 0) {
      in_warps[warp_id()] = __popc(lanes);
    }
    __syncthreads();
    const int in_warp = lane_id() < kPointTileWarps ? in_warps[lane_id()] : 0;
    const int place =
        sum_in_warp(lane_id() < warp_id() ? in_warp : 0) + __popc(lanes & lanes_below());
    if (is_near) {
      frames[place] = frame;
      rows[place] = row;
    }
    __syncthreads();
    return sum_in_warp(in_warp);
  }

  /// A bit for each of the places from `first` on, up to 32 and below `end`, whose box holds this
  /// lane's point. Called by the whole warp, whose points lie within `bounds`.
  __device__ unsigned holders_of(regions::Xyz<Real> point, const regions::Bounds<Real>& bounds,
                                 int first, int end) const {
    const Frame mine = frames[min(first + lane_id(), end - 1)];
    unsigned near = __ballot_sync(kFullWarp, first + lane_id() < end && !mine.misses(bounds));
    unsigned holders = 0;
    for (; near != 0; near &= near - 1) {
      const int bit = __ffs(near) - 1;
      const Frame frame = frames[first + bit];
      holders |= frame.holds(point) ? 1U << bit : 0U;
    }
    return holders;
  }
};

/// A box that holds a point.
template <class Real>
struct HoldingBox {
  const regions::BoxFrame<Real>& frame;
  int row;     ///< among the boxes of all samples
  int number;  ///< in results: `row`, which a dense batch counts from its sample's first box
};

/// Calls visit(HoldingBox) for the boxes that hold this thread's point of `tile`, in ascending
/// order, for as long as it returns true. Called once, by a whole block of kBlockThreads. A barrier
/// comes before the visits.
template <class Real, class Visit>
__device__ void visit_boxes_of_point(const regions::SceneView<Real>& scene, int tile,
                                     const Visit& visit) {
  __shared__ NearBoxes<Real> near;
  const SampleRows points = scene.point_rows;
  const int tile_begin = tile * kBlockThreads;
  const int tile_end = min(tile_begin + kBlockThreads, points.rows);
  const int row = tile_begin + static_cast<int>(threadIdx.x);
  // Threads past the end repeat the last point, which leaves the bounds as they are.
  const regions::Xyz<Real> point = scene.point(min(row, tile_end - 1));
  const TileBounds<Real> bounds(point);

  // The limits of the two outer loops are the same for all threads, as the barriers need.
  for (int sample = points.first_reaching(tile_begin);
       sample < points.samples && points.start_of(sample) < tile_end; ++sample) {
    const int zero = scene.box_rows.zero_of(sample);
    bool is_searching = points.of(sample).has(row);
    for (RowSpan rest = scene.box_rows.of(sample); rest.size() > 0; rest.begin += kBlockThreads) {
      const int count = near.fill(scene, rest, bounds.of_block);
      for (int first = 0; first < count && __any_sync(kFullWarp, is_searching) != 0;
           first += kWarpSize) {
        for (unsigned bits = near.holders_of(point, bounds.of_warp, first, count);
             bits != 0 && is_searching; bits &= bits - 1) {
          const int place = first + __ffs(bits) - 1;
          const int box = near.rows[place];
          is_searching = visit(
              HoldingBox<Real>{.frame = near.frames[place], .row = box, .number = box - zero});
        }
      }
    }
  }
}

}  // namespace voxops::cuda
