// A block has one box, and each of its warps a consecutive share of the sample's points. The warps
// first count their points. Each then knows where its own start in the box's list, and writes them
// in order with no further barrier.

#include "regions/regions.h"
#include "support/warp.cuh"

namespace voxops::cuda {
namespace {

constexpr int kSharesPerBox = 16;
constexpr int kThreadsPerBox = kSharesPerBox * kWarpSize;

/// This warp's share of the points that this block's box is tested against. The whole warp calls
/// each function.
template <class Real>
class BoxShare {
 public:
  __device__ explicit BoxShare(const regions::SceneView<Real>& scene)
      : scene_(scene), frame_(regions::BoxFrame<Real>::of(scene.box(blockIdx.x))) {
    const RowSpan all = scene.points_beside(blockIdx.x);
    const int length = ceil_div(all.size(), kThreadsPerBox) * kWarpSize;
    const int begin = all.begin + warp_id() * length;
    rows_ = RowSpan{begin, begin + length}.within(all);
  }

  /// How many of the share's points the box holds.
  __device__ int count() const {
    int count = 0;
#pragma unroll 4
    for (int row = rows_.begin + lane_id(); row < rows_.end; row += kWarpSize) {
      count += frame_.holds(scene_.point(row));
    }
    return sum_in_warp(count);
  }

  /// Gives those points the `places` in order, as far as they last, and calls write(place, row).
  template <class Write>
  __device__ void list(RowSpan places, const Write& write) const {
    constexpr int kLoadsInFlight = 4;
    int next = places.begin;
    for (int first = rows_.begin; first < rows_.end && next < places.end;
         first += kLoadsInFlight * kWarpSize) {
      bool inside[kLoadsInFlight];
#pragma unroll
      for (int step = 0; step < kLoadsInFlight; ++step) {
        const int row = first + step * kWarpSize + lane_id();
        inside[step] = frame_.holds(scene_.point(min(row, rows_.end - 1))) && row < rows_.end;
      }
#pragma unroll
      for (int step = 0; step < kLoadsInFlight; ++step) {
        const unsigned lanes = __ballot_sync(kFullWarp, inside[step]);
        const int place = next + __popc(lanes & lanes_below());
        if (inside[step] && place < places.end) {
          write(place, first + step * kWarpSize + lane_id());
        }
        next += __popc(lanes);
      }
    }
  }

 private:
  regions::SceneView<Real> scene_;
  regions::BoxFrame<Real> frame_;
  RowSpan rows_;
};

template <class Real>
__global__ __launch_bounds__(kThreadsPerBox) void fill_box_slots(regions::SceneView<Real> scene,
                                                                 BoxSlotsOutput output) {
  __shared__ int counts[kSharesPerBox];
  const BoxShare<Real> share(scene);
  const int mine = share.count();
  if (lane_id() == 0) {
    counts[warp_id()] = mine;
  }
  __syncthreads();
  int before = 0;
  int total = 0;
  for (int warp = 0; warp < kSharesPerBox; ++warp) {
    before += warp < warp_id() ? counts[warp] : 0;
    total += counts[warp];
  }

  int32_t* row_at = output.rows + int64_t{blockIdx.x} * output.slots;
  const int count = min(total, output.slots);
  share.list({before, min(before + mine, count)}, [&](int slot, int row) { row_at[slot] = row; });
  __syncthreads();  // The padding reads the slots that other warps have written.
  for (int slot = count + threadIdx.x; slot < output.slots; slot += kThreadsPerBox) {
    row_at[slot] = count == 0 ? -1 : row_at[slot % count];
  }
  if (threadIdx.x == 0) {
    output.counts[blockIdx.x] = count;
  }
}

}  // namespace

template <class Real>
void launch_box_slots(Context& context, const regions::SceneView<Real>& scene,
                      const BoxSlotsOutput& output) {
  launch_blocks<fill_box_slots<Real>>(context, "fill_box_slots",
                                      {.blocks = scene.box_rows.rows, .threads = kThreadsPerBox},
                                      scene, output);
}

template void launch_box_slots(Context&, const regions::SceneView<float>&, const BoxSlotsOutput&);
template void launch_box_slots(Context&, const regions::SceneView<double>&, const BoxSlotsOutput&);

}  // namespace voxops::cuda
