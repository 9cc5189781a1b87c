#include "convolution/partials.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

constexpr int kSumsPerThread = 4;

template <class T>
__global__ void sum_partials(WeightGradient gradient, Partials partials, int blocks_per_offset) {
  using Sums = Pack<Real<T>, kSumsPerThread>;
  __shared__ PairList::Numbers segments;
  const int offset = blockIdx.x / blocks_per_offset;
  if (threadIdx.x == 0) {
    segments = gradient.pairs.segments_of(offset);
  }
  __syncthreads();
  const int64_t item = int64_t{blockIdx.x % blocks_per_offset} * kBlockThreads + threadIdx.x;
  const int64_t row = item * kSumsPerThread / partials.pitch();
  if (row >= gradient.features.channels) {
    return;
  }
  Sums sums{};
#pragma unroll 16
  for (int segment = segments.begin; segment < segments.end; ++segment) {
    const Sums part = static_cast<const Sums*>(
        partials.data)[segment * (partials.size() / kSumsPerThread) + item];
#pragma unroll
    for (int lane = 0; lane < kSumsPerThread; ++lane) {
      sums.lane[lane] += part.lane[lane];
    }
  }
  const int width = gradient.grad.groups * gradient.grad.channels;
  const int group_width = width / partials.groups;
  const int place = item * kSumsPerThread - row * partials.pitch();
  const int column = place % partials.columns;
  T* result = static_cast<T*>(gradient.result) +
              (int64_t{offset} * gradient.features.channels + row) * width +
              place / partials.columns * group_width + column;
#pragma unroll
  for (int lane = 0; lane < kSumsPerThread; ++lane) {
    if (column + lane < group_width) {
      result[lane] = sums.lane[lane];
    }
  }
}

}  // namespace

void share_out(Context& context, int wanted_blocks, int64_t blocks_per_share,
               WeightGradient& gradient, Partials& partials) {
  // Each share costs a partial to write and to add, so it should stand for this many entries of the
  // table.
  constexpr int64_t kLeastEntries = 1024;
  PairList& pairs = gradient.pairs;
  pairs.shares = static_cast<int>(
      std::clamp<int64_t>(wanted_blocks / blocks_per_share, 1, pairs.capacity / kLeastEntries + 1));
  with_float(gradient.type, [&]<class T>(T) {
    partials.data = std::get<0>(context.scratch<Real<T>>(pairs.segments() * partials.size()));
  });
}

void launch_sum_partials(Context& context, const WeightGradient& gradient,
                         const Partials& partials) {
  const auto per_offset = static_cast<int>(ceil_div<int64_t>(
      gradient.features.channels * partials.pitch() / kSumsPerThread, kBlockThreads));
  with_float(gradient.type, [&]<class T>(T) {
    launch_blocks<sum_partials<T>>(context, "sum_partials",
                                   {.blocks = int64_t{per_offset} * gradient.pairs.volume},
                                   gradient, partials, per_offset);
  });
}

}  // namespace voxops::cuda
