#include <algorithm>
#include <span>
#include <vector>

#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/pool/pool_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

struct Neighbor {
  int offset;
  int row;
};

/// Calls body(row, neighbours) for each row of `table`, with its gaps squeezed out beforehand.
template <class Body>
void for_each_window(const Tensor& table, int64_t sources, int64_t channels, const Body& body) {
  const int64_t volume = table.size(1);
  const int32_t* entries = table.const_data_ptr<int32_t>();
  Chunks(table.size(0), /*cost=*/4 + volume + channels).for_each([&](Chunk chunk) {
    std::vector<Neighbor> buffer(volume);
    vectorized([=, present = buffer.data()] {
      for (int64_t row = chunk.begin; row < chunk.end; ++row) {
        size_t count = 0;
        for (int offset = 0; offset < volume; ++offset) {
          const int source = entries[row * volume + offset];
          present[count] = {.offset = offset, .row = source};
          count += static_cast<size_t>((source >= 0) & (source < sources));
        }
        body(row, std::span<const Neighbor>(present, count));
      }
    });
  });
}

template <class T, bool kMax>
void pool_rows(const Tensor& features, const Tensor& neighbors, bool mean, T* output,
               int32_t* counts, int32_t* winners) {
  const int64_t channels = features.size(1);
  const T* data = features.const_data_ptr<T>();
  for_each_window(
      neighbors, features.size(0), channels, [=](int64_t row, std::span<const Neighbor> window) {
        counts[row] = static_cast<int32_t>(window.size());
        for_each_lane_group(channels, [&](auto lanes, int64_t channel) {
          Accumulator<Real<T>, kMax, lanes> running;
          running.reset();
          for (const Neighbor& neighbor : window) {
            running.add(data + neighbor.row * channels + channel,
                        [&](int) { return neighbor.offset; });
          }
          running.store(output + row * channels + channel, mean ? std::max(counts[row], 1) : 1);
          if constexpr (kMax) {
            if (winners != nullptr) {
              std::copy_n(running.winners, lanes(), winners + row * channels + channel);
            }
          }
        });
      });
}

std::tuple<Tensor, Tensor, Tensor> pool_forward(const Tensor& features, const Tensor& neighbors,
                                                reduce_t reduce, bool with_winners) {
  const Tensor output = allocate({neighbors.size(0), features.size(1)}, features.scalar_type());
  const Tensor counts = allocate({neighbors.size(0)}, at::kInt);
  const Tensor winners = with_winners ? allocate(output.sizes(), at::kInt) : Tensor();
  with_float(features.scalar_type(), [&]<class T>(T) {
    (reduce == MAX
         ? pool_rows<T, true>
         : pool_rows<T, false>)(features, neighbors, reduce == MEAN, output.mutable_data_ptr<T>(),
                                counts.mutable_data_ptr<int32_t>(),
                                with_winners ? winners.mutable_data_ptr<int32_t>() : nullptr);
  });
  return {output, counts, winners};
}

Tensor pool_backward(const Tensor& grad, const Tensor& reverse, const std::optional<Tensor>& counts,
                     const std::optional<Tensor>& winners) {
  const int64_t channels = grad.size(1);
  Tensor result = allocate({reverse.size(0), channels}, grad.scalar_type());
  const int32_t* count_of = counts ? counts->const_data_ptr<int32_t>() : nullptr;
  const int32_t* winner_of = winners ? winners->const_data_ptr<int32_t>() : nullptr;
  with_float(grad.scalar_type(), [&]<class T>(T) {
    const T* upstream = grad.const_data_ptr<T>();
    T* output = result.mutable_data_ptr<T>();
    for_each_window(
        reverse, grad.size(0), channels, [=](int64_t row, std::span<const Neighbor> window) {
          for_each_lane_group(channels, [&](auto lanes, int64_t channel) {
            Accumulator<Real<T>, false, lanes> running;
            running.reset();
            for (const Neighbor& neighbor : window) {
              const int64_t start = neighbor.row * channels + channel;
              Real<T> shares[lanes];
              std::copy_n(upstream + start, lanes(), shares);
              for (int lane = 0; count_of != nullptr && lane < lanes; ++lane) {
                shares[lane] /= static_cast<Real<T>>(count_of[neighbor.row]);
              }
              for (int lane = 0; winner_of != nullptr && lane < lanes; ++lane) {
                shares[lane] = winner_of[start + lane] == neighbor.offset ? shares[lane] : 0;
              }
              running.add(shares, [](int) { return 0; });
            }
            running.store(output + row * channels + channel, 1);
          });
        });
  });
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(pool_forward_impl, CPU, Threaded<pool_forward>::run);
REGISTER_DEVICE_IMPL(pool_backward_impl, CPU, Threaded<pool_backward>::run);

}  // namespace voxops::cpu
