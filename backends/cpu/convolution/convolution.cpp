#include <ATen/OpMathType.h>
#include <ATen/ops/full.h>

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

/// The steps that turn a tile of sums into the result while it is in cache, in their order.
struct Epilogue {
  OptionalTensor factors{};  ///< [G * O], in the dtype of the sums
  Tensor shifts;             ///< likewise
  OptionalTensor residual;
  bool relu;
};

Tensor convolve_rows(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                     const Epilogue& epilogue) {
  const int64_t channels = weight.size(1) * weight.size(3);
  Tensor result = allocate({neighbors.size(0), channels}, features.scalar_type());
  const Tensor source = widened(features);
  with_float(features.scalar_type(), [&]<class T>(T) {
    T* output = result.mutable_data_ptr<T>();
    const Real<T>* factor =
        epilogue.factors ? epilogue.factors->const_data_ptr<Real<T>>() : nullptr;
    const Real<T>* shift = epilogue.shifts.const_data_ptr<Real<T>>();
    const T* extra = epilogue.residual ? epilogue.residual->const_data_ptr<T>() : nullptr;
    const bool relu = epilogue.relu;
    const auto finish = [=](int first, int count, const Real<T>* sums, int64_t pitch) {
      for (int64_t row = first; row < first + count; ++row, sums += pitch) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          Real<T> sum = sums[channel] * (factor != nullptr ? factor[channel] : 1) + shift[channel];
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

/// `given`, or else `absent` for each output channel of `weight`, in the dtype of the sums.
Tensor per_channel(const Tensor& weight, const OptionalTensor& given, double absent) {
  const at::ScalarType dtype = at::toOpMathType(weight.scalar_type());
  return given ? given->to(dtype) : at::full({weight.size(1) * weight.size(3)}, absent, dtype);
}

Tensor convolution_forward(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                           at::TensorList /*plan*/, const OptionalTensor& bias,
                           const OptionalTensor& residual, bool relu) {
  return convolve_rows(
      features, weight, neighbors,
      {.shifts = per_channel(weight, bias, 0), .residual = residual, .relu = relu});
}

Tensor convolution_normalized(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                              at::TensorList /*plan*/, const OptionalTensor& bias,
                              const Tensor& mean, const Tensor& variance,
                              const OptionalTensor& scale, const OptionalTensor& shift, double eps,
                              const OptionalTensor& residual, bool relu) {
  const Tensor factors =
      per_channel(weight, variance, 1).add(eps).rsqrt_().mul_(per_channel(weight, scale, 1));
  const Tensor shifts =
      per_channel(weight, bias, 0).sub(mean).mul_(factors).add_(per_channel(weight, shift, 0));
  return convolve_rows(features, weight, neighbors,
                       {.factors = factors, .shifts = shifts, .residual = residual, .relu = relu});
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
REGISTER_DEVICE_IMPL(convolution_normalized_impl, CPU, Threaded<convolution_normalized>::run);
REGISTER_DEVICE_IMPL(convolution_path_impl, CPU, convolution_path);

}  // namespace voxops::cpu
