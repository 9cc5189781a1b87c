// With channels first, each value that is gathered would cost a whole sector of memory. So a block
// copies a few planes of one sample into shared memory, with each point's values side by side, and
// one load from there serves all of its channels.

#include "gather/gather.h"
#include "support/accumulator.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

constexpr int kPlaneThreads = 512;
constexpr int kPlanePackBytes = 16;
/// A thread loads the rows of so many results before it uses any.
constexpr int kPlaneResultsAtOnce = 4;
constexpr int kPlaneResultsPerStep = kPlaneResultsAtOnce * kPlaneThreads;

/// A block makes one *stretch* of the results, in one pack of channels of one sample.
struct PlaneBlocks {
  unsigned packs;
  unsigned stretches;
  int stretch_length;
};

/// The planes that one block reads and writes.
template <class T, bool kStaged>
struct PlanePack {
  static constexpr int kLanes = kPlanePackBytes / sizeof(T);
  using Values = Pack<T, kLanes>;

  const T* features;  ///< the first plane
  T* output;          ///< the first plane
  int lanes;          ///< fewer than kLanes in the last pack
  int points;
  int results;
  Values* staged;

  /// Called by the whole block, before anything is loaded.
  __device__ void stage() const {
    if constexpr (kStaged) {
#pragma unroll 4
      for (int point = threadIdx.x; point < points; point += kPlaneThreads) {
        staged[point] = gather_pack<Values>(features + point, points, lanes);
      }
      __syncthreads();
    }
  }

  /// Zeros for the point -1.
  __device__ Values load(int point) const {
    if (point < 0) {
      return {};
    }
    return kStaged ? staged[point] : gather_pack<Values>(features + point, points, lanes);
  }

  __device__ void store(int result, const Values& values) const {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < lanes) {
        output[lane * int64_t{results} + result] = values.lane[lane];
      }
    }
  }
};

/// The weighted sums of the results that start at `uses`. They advance together, term by term.
template <class T, bool kStaged, class Values>
__device__ void blend_from_planes(const PlanePack<T, kStaged>& planes, const GatherView& view,
                                  const Real<T>* weights, int (&uses)[kPlaneResultsAtOnce],
                                  Values (&made)[kPlaneResultsAtOnce]) {
  Accumulator<Real<T>, /*kMax=*/false, PlanePack<T, kStaged>::kLanes> sums[kPlaneResultsAtOnce];
  for (int term = 0; term < view.terms; ++term) {
    int points[kPlaneResultsAtOnce];
    Real<T> factors[kPlaneResultsAtOnce];
#pragma unroll
    for (int i = 0; i < kPlaneResultsAtOnce; ++i) {
      factors[i] = __ldg(weights + uses[i]);
    }
    view.points_of(uses, points);
#pragma unroll
    for (int i = 0; i < kPlaneResultsAtOnce; ++i) {
      sums[i].add_scaled(points[i] >= 0 ? factors[i] : 0, planes.load(points[i]));
      ++uses[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kPlaneResultsAtOnce; ++i) {
    made[i] = sums[i].template result<T>(/*divisor=*/1);
  }
}

template <class T, bool kWeighted, bool kStaged>
__global__ __launch_bounds__(kPlaneThreads) void gather_from_planes(GatherArguments arguments,
                                                                    PlaneBlocks blocks) {
  using Planes = PlanePack<T, kStaged>;
  using Values = typename Planes::Values;
  extern __shared__ uint4 staged_planes[];
  const GatherView& view = arguments.view;
  const auto sample = static_cast<int>(blockIdx.x / blocks.stretches / blocks.packs);
  const int64_t channel = int64_t{blockIdx.x / blocks.stretches % blocks.packs} * Planes::kLanes;
  const int64_t plane = sample * view.channels + channel;
  const Planes planes{
      .features = static_cast<const T*>(arguments.features) + plane * view.points,
      .output = static_cast<T*>(arguments.output) + plane * view.results,
      .lanes = static_cast<int>(min(int64_t{Planes::kLanes}, view.channels - channel)),
      .points = view.points,
      .results = view.results,
      .staged = reinterpret_cast<Values*>(staged_planes)};
  planes.stage();

  const int begin = static_cast<int>(blockIdx.x % blocks.stretches) * blocks.stretch_length;
  const int end = min(begin + blocks.stretch_length, view.results);
  for (int first = begin + threadIdx.x; first < end; first += kPlaneResultsPerStep) {
    int uses[kPlaneResultsAtOnce];
    Values made[kPlaneResultsAtOnce];
#pragma unroll
    for (int i = 0; i < kPlaneResultsAtOnce; ++i) {
      // Past the end a thread repeats the last result, and does not store it.
      uses[i] = (sample * view.results + min(first + i * kPlaneThreads, end - 1)) * view.terms;
    }
    if constexpr (kWeighted) {
      blend_from_planes(planes, view, static_cast<const Real<T>*>(arguments.weights), uses, made);
    } else {
      int points[kPlaneResultsAtOnce];
      view.points_of(uses, points);
#pragma unroll
      for (int i = 0; i < kPlaneResultsAtOnce; ++i) {
        made[i] = planes.load(points[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kPlaneResultsAtOnce; ++i) {
      if (const int result = first + i * kPlaneThreads; result < end) {
        planes.store(result, made[i]);
      }
    }
  }
}

int room_for_staged_planes(const Context& context) {
  static OncePerDevice known;
  return known.get(context, [&] {
    int bytes = 0;
    context.check(
        cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, context.device()),
        "asking for the size of shared memory");
    return bytes;
  });
}

template <class T, bool kWeighted>
void gather_planes_of(const Context& context, const GatherArguments& arguments) {
  // Staging reads every point. With more points than this for each use, fetching a sector for each
  // use reads no more than staging would.
  constexpr int64_t kMostPointsPerUse = 4;
  const GatherView& view = arguments.view;
  const int room = room_for_staged_planes(context);
  const bool is_staged = view.points <= room / kPlanePackBytes &&
                         view.points <= kMostPointsPerUse * view.results * view.terms;

  // Every stretch stages the planes again, so it is made twice as long as they are.
  const int steps = is_staged ? std::max(ceil_div(2 * view.points, kPlaneResultsPerStep), 1) : 1;
  const int stretch_length = steps * kPlaneResultsPerStep;
  const int64_t packs = ceil_div(view.channels, kPlanePackBytes / sizeof(T));
  const PlaneBlocks blocks{
      .packs = static_cast<unsigned>(packs),
      .stretches = static_cast<unsigned>(ceil_div(view.results, stretch_length)),
      .stretch_length = stretch_length};
  Grid grid{.blocks = view.samples * packs * blocks.stretches, .threads = kPlaneThreads};
  if (is_staged) {
    grid.shared_bytes = view.points * kPlanePackBytes;
    grid.shared_bytes_limit = room;
    launch_blocks<gather_from_planes<T, kWeighted, true>>(context, "gather_from_planes", grid,
                                                          arguments, blocks);
  } else {
    launch_blocks<gather_from_planes<T, kWeighted, false>>(context, "gather_from_planes", grid,
                                                           arguments, blocks);
  }
}

}  // namespace

void launch_gather_planes(const Context& context, const GatherArguments& arguments) {
  if (arguments.weights == nullptr) {
    with_bits(arguments.type,
              [&]<class Bits>(Bits) { gather_planes_of<Bits, false>(context, arguments); });
  } else {
    with_float(arguments.type, [&]<class T>(T) { gather_planes_of<T, true>(context, arguments); });
  }
}

}  // namespace voxops::cuda
