#include <ATen/OpMathType.h>
#include <ATen/ops/full.h>

#include <array>

#include "convolution/gather_product.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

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

REGISTER_DEVICE_IMPL(convolution_forward_impl, CPU, Threaded<convolution_forward>::run);
REGISTER_DEVICE_IMPL(convolution_normalized_impl, CPU, Threaded<convolution_normalized>::run);
REGISTER_DEVICE_IMPL(convolution_path_impl, CPU, convolution_path);

}  // namespace voxops::cpu
