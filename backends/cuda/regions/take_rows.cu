#include "regions/regions.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// Positions beside features make rows of odd widths, which move one value at a time. A thread then
/// needs several loads in flight to keep the memory busy.
constexpr int kTakesPerThread = 4;

template <class Values>
__global__ void copy_taken_rows(TakeRowsArguments arguments, int64_t packs) {
  const int64_t items = arguments.rows * packs;
  const int64_t first = int64_t{blockIdx.x} * kTakesPerThread * kBlockThreads + threadIdx.x;
  const auto* features = static_cast<const Values*>(arguments.features);
  Values taken[kTakesPerThread];
#pragma unroll
  for (int step = 0; step < kTakesPerThread; ++step) {
    const int64_t item = first + step * kBlockThreads;
    const int64_t row = item / packs;
    const int source = item < items ? arguments.sources[row] : -1;
    const bool is_present = source >= 0 && source < arguments.feature_rows;
    taken[step] = is_present ? features[item + (source - row) * packs] : Values{};
  }
#pragma unroll
  for (int step = 0; step < kTakesPerThread; ++step) {
    if (const int64_t item = first + step * kBlockThreads; item < items) {
      static_cast<Values*>(arguments.output)[item] = taken[step];
    }
  }
}

}  // namespace

void launch_take_rows(Context& context, const TakeRowsArguments& arguments) {
  with_bits(arguments.type, [&]<class Bits>(Bits) {
    with_lanes<Bits>(arguments.channels, {arguments.features, arguments.output},
                     [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                       const int64_t packs = arguments.channels / kLanes;
                       const int64_t blocks =
                           ceil_div(arguments.rows * packs, kTakesPerThread * kBlockThreads);
                       launch_blocks<copy_taken_rows<Pack<Bits, kLanes>>>(
                           context, "copy_taken_rows", {.blocks = blocks}, arguments, packs);
                     });
  });
}

}  // namespace voxops::cuda
