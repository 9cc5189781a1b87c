#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/interpolation/interpolation_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

Tensor weighted_sum(const Tensor& features, const Tensor& sources, const Tensor& weights,
                    const Tensor& offsets) {
  const int64_t channels = features.size(1);
  Tensor result = allocate({offsets.size(0) - 1, channels}, features.scalar_type());
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* data = features.const_data_ptr<T>();
    const int64_t count = features.size(0);
    const int32_t* source_of = sources.const_data_ptr<int32_t>();
    const Real<T>* weight_of = weights.const_data_ptr<Real<T>>();
    const int32_t* starts = offsets.const_data_ptr<int32_t>();
    T* output = result.mutable_data_ptr<T>();
    Chunks(result.size(0), /*cost=*/16 + 2 * channels).for_each([=](Chunk chunk) {
      vectorized([=] {
        for (int64_t row = chunk.begin; row < chunk.end; ++row) {
          for_each_lane_group(channels, [&](auto lanes, int64_t channel) {
            Accumulator<Real<T>, false, lanes> running;
            running.reset();
            for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
              if (const int64_t source = source_of[entry]; source >= 0 && source < count) {
#pragma omp simd
                for (int lane = 0; lane < decltype(lanes)::value; ++lane) {
                  running.values[lane] +=
                      weight_of[entry] *
                      static_cast<Real<T>>(data[source * channels + channel + lane]);
                }
              }
            }
            running.store(output + row * channels + channel, 1);
          });
        }
      });
    });
  });
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(weighted_sum_impl, CPU, Threaded<weighted_sum>::run);

}  // namespace voxops::cpu
