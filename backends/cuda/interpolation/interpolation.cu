#include "interpolation/interpolation.h"
#include "support/accumulator.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

template <class T, int kLanes>
__global__ void weighted_sum(WeightedSum arguments) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = arguments.channels / kLanes;
  for_each_item(arguments.rows * packs, [&](int64_t item) {
    const int64_t row = item / packs;
    const Values* features = static_cast<const Values*>(arguments.features) + (item - row * packs);
    Accumulator<Real<T>, false, kLanes> running;
#pragma unroll 4
    for (int entry = arguments.offsets[row]; entry < arguments.offsets[row + 1]; ++entry) {
      const int source = arguments.sources[entry];
      const Real<T> weight = static_cast<const Real<T>*>(arguments.weights)[entry];
      const Values values = static_cast<unsigned>(source) < arguments.feature_rows
                                ? features[source * packs]
                                : Values{};
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        running.add(lane, weight * Real<T>(values.lane[lane]), entry);
      }
    }
    static_cast<Values*>(arguments.output)[item] = running.template result<T>(1);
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
