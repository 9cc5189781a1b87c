#include <array>
#include <numeric>

#include "convolution/gather_product.h"
#include "convolution/microkernel.h"
#include "support/dtypes.h"
#include "support/threaded.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

std::vector<Tensor> convolution_pairs(const Tensor& table, int64_t sources) {
  const int64_t volume = table.size(1);
  const int32_t* entries = table.const_data_ptr<int32_t>();
  const Chunks chunks(table.size(0), /*cost=*/volume);
  // places[offset * chunks + chunk]: first a count, then where that chunk's pairs start.
  std::vector<int64_t> places(volume * chunks.count() + 1);
  chunks.for_each([&](Chunk chunk) {
    std::vector<int32_t> counts(volume);
    for (int64_t row = chunk.begin; row < chunk.end; ++row) {
      for (int64_t offset = 0; offset < volume; ++offset) {
        counts[offset] +=
            static_cast<uint32_t>(entries[row * volume + offset]) < static_cast<uint32_t>(sources);
      }
    }
    for (int64_t offset = 0; offset < volume; ++offset) {
      places[offset * chunks.count() + chunk.number] = counts[offset];
    }
  });
  std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});

  const Tensor pairs = allocate({places.back(), 2}, at::kInt);
  const Tensor starts = allocate({volume + 1}, at::kLong);
  for (int64_t offset = 0; offset <= volume; ++offset) {
    starts.mutable_data_ptr<int64_t>()[offset] = places[offset * chunks.count()];
  }
  chunks.for_each([&, list = static_cast<Pair*>(pairs.mutable_data_ptr())](Chunk chunk) {
    std::vector<Pair*> next(volume);
    for (int64_t offset = 0; offset < volume; ++offset) {
      next[offset] = list + places[offset * chunks.count() + chunk.number];
    }
    Pair ignored{};
    for (int row = chunk.begin; row < chunk.end; ++row) {
      for (int64_t offset = 0; offset < volume; ++offset) {
        const int32_t source = entries[row * volume + offset];
        const bool present = static_cast<uint32_t>(source) < sources;
        *select(present, next[offset], &ignored) = {source, row};
        next[offset] += static_cast<int>(present);
      }
    }
  });
  return {pairs, starts};
}

Tensor convolution_forward(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                           at::TensorList /*plan*/, const OptionalTensor& bias,
                           const OptionalTensor& residual, bool relu) {
  const int64_t channels = weight.size(1) * weight.size(3);
  Tensor result = allocate({neighbors.size(0), channels}, features.scalar_type());
  const Tensor source = widened(features);
  const Tensor shifts = bias ? widened(*bias) : source.new_zeros({channels});
  with_float(features.scalar_type(), [&]<class T>(T) {
    T* output = result.mutable_data_ptr<T>();
    const Real<T>* shift = shifts.const_data_ptr<Real<T>>();
    const T* extra = residual ? residual->const_data_ptr<T>() : nullptr;
    const auto finish = [=](int first, int count, const Real<T>* sums, int64_t pitch) {
      for (int64_t row = first; row < first + count; ++row, sums += pitch) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          Real<T> sum = sums[channel] + shift[channel];
          if (extra != nullptr) {
            sum += static_cast<Real<T>>(extra[row * channels + channel]);
          }
          output[row * channels + channel] = static_cast<T>(relu && sum < 0 ? 0 : sum);
        }
      }
    };
    GatherProduct<Real<T>>(weight).run(source.const_data_ptr<Real<T>>(), source.size(0),
                                       neighbors.const_data_ptr<int32_t>(), neighbors.size(0),
                                       finish);
  });
  return result;
}

std::string convolution_path(const Tensor& weight) {
  constexpr std::array kNames{"portable", "avx2", "avx512"};
  return has_narrow_groups(weight.size(1), weight.size(2), weight.size(3))
             ? "direct"
             : kNames.at(static_cast<size_t>(instruction_set()));
}

}  // namespace

REGISTER_DEVICE_IMPL(convolution_pairs_impl, CPU, Threaded<convolution_pairs>::run);
REGISTER_DEVICE_IMPL(convolution_forward_impl, CPU, Threaded<convolution_forward>::run);
REGISTER_DEVICE_IMPL(convolution_path_impl, CPU, convolution_path);

}  // namespace voxops::cpu
