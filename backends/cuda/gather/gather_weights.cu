#include "gather/gather.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// `kSharers` neighbouring threads share the channels of a use. With channels first each thread has
/// a use of its own, since it is then neighbouring uses that read neighbouring values of `grad`.
template <class T, bool kChannelsFirst>
struct UseProducts {
  static constexpr int kSharers = kChannelsFirst ? 1 : 8;

  WeightGradientOfGather arguments;

  /// One thread's part of the dot product.
  __device__ Real<T> part_of(int use, int sharer) const {
    const GatherView& view = arguments.view;
    const int point = view.point_of(use);
    if (point < 0) {
      return 0;
    }
    const int sample = use / view.terms / view.results;
    const int result = use / view.terms % view.results;
    const auto value_of = [&](const void* values, int64_t rows, int row, int64_t channel) {
      const int64_t place = kChannelsFirst ? channel * rows + row : row * view.channels + channel;
      return static_cast<Real<T>>(
          static_cast<const T*>(values)[sample * rows * view.channels + place]);
    };
    Real<T> sum = 0;
#pragma unroll 4
    for (int64_t channel = sharer; channel < view.channels; channel += kSharers) {
      sum += value_of(arguments.grad, view.results, result, channel) *
             value_of(arguments.features, view.points, point, channel);
    }
    return sum;
  }
};

/// Writes each use's dot product. Threads past the last use stay, since the shuffles need all
/// lanes.
template <class T, bool kChannelsFirst>
__global__ void multiply_uses(UseProducts<T, kChannelsFirst> products) {
  constexpr int kSharers = UseProducts<T, kChannelsFirst>::kSharers;
  const auto use = static_cast<int>((int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) / kSharers);
  const int sharer = threadIdx.x % kSharers;
  const bool exists = use < products.arguments.view.uses();
  Real<T> sum = exists ? products.part_of(use, sharer) : 0;
#pragma unroll
  for (int distance = kSharers / 2; distance > 0; distance /= 2) {
    sum += __shfl_down_sync(kFullWarp, sum, distance, kSharers);
  }
  if (exists && sharer == 0) {
    static_cast<Real<T>*>(products.arguments.output)[use] = sum;
  }
}

template <class T, bool kChannelsFirst>
void multiply_uses_of(const Context& context, const WeightGradientOfGather& arguments) {
  using Products = UseProducts<T, kChannelsFirst>;
  const int64_t blocks = ceil_div(arguments.view.uses(), kBlockThreads / Products::kSharers);
  launch_blocks<multiply_uses<T, kChannelsFirst>>(context, "multiply_uses", {.blocks = blocks},
                                                  Products{arguments});
}

}  // namespace

void launch_gather_weight_gradient(const Context& context,
                                   const WeightGradientOfGather& arguments) {
  with_float(arguments.type, [&]<class T>(T) {
    if (arguments.view.channels_first) {
      multiply_uses_of<T, true>(context, arguments);
    } else {
      multiply_uses_of<T, false>(context, arguments);
    }
  });
}

}  // namespace voxops::cuda
