#include "interpolation/interpolation.h"
#include "support/accumulator.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

// The CPU rounds each product before it adds it. The compiler never fuses these with an addition,
// so both backends get the same bits.

__device__ float rounded_product(float a, float b) {
  return __fmul_rn(a, b);
}

__device__ double rounded_product(double a, double b) {
  return __dmul_rn(a, b);
}

/// A thread takes one pack of channels of one output row.
template <class T, int kLanes>
__global__ void weighted_sum(WeightedSum arguments) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = arguments.channels / kLanes;
  for_each_item(arguments.rows * packs, [&](int64_t item) {
    const int64_t row = item / packs;
    const Values* features = static_cast<const Values*>(arguments.features) + (item - row * packs);
    Accumulator<Real<T>, /*kMax=*/false, kLanes> running;
#pragma unroll 4
    for (int entry = arguments.offsets[row]; entry < arguments.offsets[row + 1]; ++entry) {
      const int source = arguments.sources[entry];
      // A gap adds zero times zero, since its own weight might not be finite.
      const bool present = static_cast<unsigned>(source) < arguments.feature_rows;
      const Real<T> weight = present ? static_cast<const Real<T>*>(arguments.weights)[entry] : 0;
      const Values values = present ? features[source * packs] : Values{};
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        running.add(lane, rounded_product(weight, Real<T>(values.lane[lane])), entry);
      }
    }
    static_cast<Values*>(arguments.output)[item] = running.template result<T>(/*divisor=*/1);
  });
}

}  // namespace

void launch_weighted_sum(Context& context, const WeightedSum& arguments) {
  with_float(arguments.type, [&]<class T>(T) {
    with_lanes<T>(arguments.channels, {arguments.features},
                  [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                    launch<weighted_sum<T, kLanes>>(context, "weighted_sum",
                                                    arguments.rows * (arguments.channels / kLanes),
                                                    arguments);
                  });
  });
}

}  // namespace voxops::cuda
