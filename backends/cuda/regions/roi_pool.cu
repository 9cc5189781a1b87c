// A block has one box, and each of its warps a consecutive share of the sample's points. The warps
// first count their points. Each then knows where its own start in the box's list, and writes them
// in order with no further barrier.

#include "regions/regions.h"
#include "support/fill.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

constexpr int kThreadsPerBox = kSharesPerBox * kWarpSize;

/// How many of the set bits of `lanes` belong to lanes before this one.
__device__ int count_earlier_lanes(unsigned lanes) {
  return __popc(lanes & ((1U << lane_id()) - 1));
}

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

  __device__ const regions::BoxFrame<Real>& frame() const { return frame_; }

  /// How many of the share's points the box holds.
  __device__ int count() const {
    int count = 0;
#pragma unroll 4
    for (int row = rows_.begin + lane_id(); row < rows_.end; row += kWarpSize) {
      count += frame_.holds(scene_.point(row));
    }
    for (int lane_mask = 1; lane_mask < kWarpSize; lane_mask *= 2) {
      count += __shfl_xor_sync(kFullWarp, count, lane_mask);
    }
    return count;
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
        const int place = next + count_earlier_lanes(lanes);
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

template <class Real>
__global__ __launch_bounds__(kThreadsPerBox) void count_box_shares(regions::SceneView<Real> scene,
                                                                   int64_t* counts) {
  const int count = BoxShare<Real>(scene).count();
  if (lane_id() == 0) {
    counts[int64_t{blockIdx.x} * kSharesPerBox + warp_id()] = count;
  }
}

__global__ void post_pair_count(const int64_t* count, Mailbox* mailbox) {
  mailbox->count = *count < INT32_MAX ? static_cast<int>(*count) : INT32_MAX;
}

/// Gives -1 to each of the cells at `pairs` that `capacity` earlier ones equal. `taken` counts the
/// pairs of each cell, from zero. Called by one whole warp, which walks the pairs in order.
__device__ void drop_cell_overflow(int32_t* cells, RowSpan pairs, int capacity, int* taken) {
  for (int first = pairs.begin; first < pairs.end; first += kWarpSize) {
    const int pair = first + lane_id();
    const bool exists = pair < pairs.end;
    const int cell = exists ? cells[pair] : -1;
    const unsigned peers = __match_any_sync(kFullWarp, cell);
    const int rank = exists ? taken[cell] + count_earlier_lanes(peers) : 0;
    __syncwarp();  // All peers have read the cell's count before the last of them raises it.
    if (exists && peers >> lane_id() == 1) {
      taken[cell] = rank + 1;
    }
    if (exists && rank >= capacity) {
      cells[pair] = -1;
    }
    __syncwarp();  // The next round reads the new counts.
  }
}

template <class Real>
__global__ __launch_bounds__(kThreadsPerBox) void list_box_cells(regions::SceneView<Real> scene,
                                                                 BoxCellsArguments arguments,
                                                                 int* taken) {
  const auto start_of = [&](int share) {
    const int64_t shares_before = int64_t{blockIdx.x} * kSharesPerBox + share;
    return shares_before == 0 ? 0 : static_cast<int>(arguments.share_ends[shares_before - 1]);
  };
  const regions::Xyz<int> grid = arguments.grid;
  const int first_cell = blockIdx.x * grid.x * grid.y * grid.z;
  const BoxShare<Real> share(scene);
  share.list({start_of(warp_id()), start_of(warp_id() + 1)}, [&](int pair, int row) {
    arguments.rows[pair] = row;
    arguments.cells[pair] = first_cell + share.frame().cell_of(scene.point(row), grid);
  });
  __syncthreads();  // The first warp reads the cells that all have written.
  const RowSpan pairs{start_of(0), start_of(kSharesPerBox)};
  if (warp_id() == 0 && pairs.size() > arguments.capacity) {
    drop_cell_overflow(arguments.cells, pairs, arguments.capacity, taken);
  }
}

Grid block_for_each_box(const SampleRows& boxes) {
  return {.blocks = boxes.rows, .threads = kThreadsPerBox};
}

}  // namespace

template <class Real>
void launch_box_slots(Context& context, const regions::SceneView<Real>& scene,
                      const BoxSlotsOutput& output) {
  launch_blocks<fill_box_slots<Real>>(context, "fill_box_slots", block_for_each_box(scene.box_rows),
                                      scene, output);
}

template <class Real>
void launch_count_box_shares(Context& context, const regions::SceneView<Real>& scene,
                             int64_t* counts) {
  launch_blocks<count_box_shares<Real>>(context, "count_box_shares",
                                        block_for_each_box(scene.box_rows), scene, counts);
}

int fetch_pair_count(Context& context, const int64_t* count) {
  launch_blocks<post_pair_count>(context, "post_pair_count", {.blocks = 1, .threads = 1}, count,
                                 context.open_mailbox());
  return context.wait_for_count();
}

template <class Real>
void launch_box_cells(Context& context, const regions::SceneView<Real>& scene,
                      const BoxCellsArguments& arguments) {
  const regions::Xyz<int> grid = arguments.grid;
  const bool may_overflow = arguments.pairs > arguments.capacity;
  const int64_t cells = may_overflow ? int64_t{scene.box_rows.rows} * grid.x * grid.y * grid.z : 0;
  const auto [taken] = context.scratch<int>(cells);
  fill_bytes(context, taken, cells * int64_t{sizeof(int)}, 0);
  launch_blocks<list_box_cells<Real>>(context, "list_box_cells", block_for_each_box(scene.box_rows),
                                      scene, arguments, taken);
}

template void launch_box_slots(Context&, const regions::SceneView<float>&, const BoxSlotsOutput&);
template void launch_box_slots(Context&, const regions::SceneView<double>&, const BoxSlotsOutput&);
template void launch_count_box_shares(Context&, const regions::SceneView<float>&, int64_t*);
template void launch_count_box_shares(Context&, const regions::SceneView<double>&, int64_t*);
template void launch_box_cells(Context&, const regions::SceneView<float>&,
                               const BoxCellsArguments&);
template void launch_box_cells(Context&, const regions::SceneView<double>&,
                               const BoxCellsArguments&);

}  // namespace voxops::cuda
