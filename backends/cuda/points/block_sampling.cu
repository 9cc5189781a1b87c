// Farthest point sampling as it is defined: a block takes a sample, and for each pick it lowers the
// distances of all points and finds the largest. That takes one barrier for a pick.

#include "points/keys.cuh"
#include "points/points.h"

namespace voxops::cuda {
namespace {

constexpr int kMostSamplingThreads = kWarpSize * kWarpSize;
constexpr int kSampledPointsPerThread = 4;
constexpr int kSharedDistances = kMostSamplingThreads * kSampledPointsPerThread;

// A *metric* says which points of a sample take part, and how far each lies from a pick.

template <class Real>
struct PositionMetric {
  PointBatch<Real> cloud;

  __device__ bool takes_part(RowSpan /*sample*/, int row) const {
    return cloud.position(row).is_finite();
  }

  __device__ auto distances_from(RowSpan /*sample*/, int pick) const {
    return [this, origin = cloud.position(pick)](int row) {
      return points::squared_distance(origin, cloud.position(row));
    };
  }
};

template <class Real>
struct MatrixMetric {
  PointBatch<Real> cloud;

  __device__ bool takes_part(RowSpan sample, int row) const {
    return !isnan(distances_from(sample, row)(row));
  }

  __device__ auto distances_from(RowSpan sample, int pick) const {
    return [entries = cloud.data + int64_t{pick} * cloud.columns, first = sample.begin](int row) {
      const Real distance = __ldg(entries + (row - first));
      return distance <= 0 ? Real{0} : distance;
    };
  }
};

/// The best key of all threads. Calls alternate between two `turn`s, so that a fast warp does not
/// overwrite what a slow one still reads.
template <class Key>
__device__ Key best_in_block(Key key, int turn) {
  __shared__ Key of_warps[2][kWarpSize];
  key = best_in_warp(key);
  if (lane_id() == 0) {
    of_warps[turn][warp_id()] = key;
  }
  __syncthreads();
  const int warps = static_cast<int>(blockDim.x) / kWarpSize;
  return best_in_warp(lane_id() < warps ? of_warps[turn][lane_id()] : kNoKey<Key>);
}

/// `spare_distances` has an entry for each row, if a sample can be too large for shared memory.
template <class Real, class Metric>
__global__ __launch_bounds__(kMostSamplingThreads) void sample_in_blocks(Metric metric, Picks picks,
                                                                         Real* spare_distances) {
  using Key = DistanceKey<Real>;
  __shared__ Real shared_distances[kSharedDistances];
  const int sample = static_cast<int>(blockIdx.x);
  const int threads = static_cast<int>(blockDim.x);
  const int thread = static_cast<int>(threadIdx.x);
  const RowSpan rows = metric.cloud.rows.of(sample);
  const RowSpan slots = picks.slots.of(sample);
  const int zero = metric.cloud.rows.zero_of(sample);
  // Each point's distance to its nearest pick, or -1 if it takes no part. Only one thread uses it.
  Real* nearest = rows.size() <= kSharedDistances ? shared_distances : spare_distances + rows.begin;

  Key best = kNoKey<Key>;
  const auto record = [&](int place, Real distance) {
    nearest[place] = distance;
    best = better_key(best, distance < 0 ? kNoKey<Key> : far_key(distance, rows.begin + place));
  };
  for (int place = thread; place < rows.size(); place += threads) {
    record(place, metric.takes_part(rows, rows.begin + place) ? points::kInfinite<Real> : -1);
  }

  for (int slot = slots.begin; slot < slots.end; ++slot) {
    const int pick = row_in(best_in_block(best, slot % 2));
    if (thread == 0) {
      picks.rows[slot] = pick < 0 ? -1 : pick - zero;
    }
    if (pick < 0) {
      continue;
    }
    best = kNoKey<Key>;
    const auto distance_to = metric.distances_from(rows, pick);
    for (int first = thread; first < rows.size(); first += kSampledPointsPerThread * threads) {
      // All loads come before the first store, so that they are in flight together.
      Real lowered[kSampledPointsPerThread];
#pragma unroll
      for (int step = 0; step < kSampledPointsPerThread; ++step) {
        const int place = first + step * threads < rows.size() ? first + step * threads : first;
        lowered[step] = fmin(nearest[place], distance_to(rows.begin + place));
      }
#pragma unroll
      for (int step = 0; step < kSampledPointsPerThread; ++step) {
        if (const int place = first + step * threads; place < rows.size()) {
          record(place, lowered[step]);
        }
      }
    }
  }
}

template <class Real, class Metric>
void launch_sampling_blocks(Context& context, const Metric& metric, const Picks& picks) {
  const SampleRows& rows = metric.cloud.rows;
  const int warps = ceil_div(rows.rows / rows.samples, kSampledPointsPerThread * kWarpSize);
  const auto [spare_distances] =
      context.scratch<Real>(rows.most_in_a_sample() > kSharedDistances ? rows.rows : 0);
  launch_blocks<sample_in_blocks<Real, Metric>>(
      context, "sample_in_blocks",
      {.blocks = rows.samples, .threads = std::clamp(warps, 1, kWarpSize) * kWarpSize}, metric,
      picks, spare_distances);
}

}  // namespace

template <class Real>
void launch_block_sampling(Context& context, const PointBatch<Real>& cloud, const Picks& picks) {
  launch_sampling_blocks<Real>(context, PositionMetric<Real>{cloud}, picks);
}

template <class Real>
void launch_matrix_sampling(Context& context, const PointBatch<Real>& distances,
                            const Picks& picks) {
  launch_sampling_blocks<Real>(context, MatrixMetric<Real>{distances}, picks);
}

template void launch_block_sampling(Context&, const PointBatch<float>&, const Picks&);
template void launch_block_sampling(Context&, const PointBatch<double>&, const Picks&);
template void launch_matrix_sampling(Context&, const PointBatch<float>&, const Picks&);
template void launch_matrix_sampling(Context&, const PointBatch<double>&, const Picks&);

}  // namespace voxops::cuda
