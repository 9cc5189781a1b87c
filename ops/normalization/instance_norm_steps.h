#pragma once

// Instance norm in steps that autograd can follow. The defaults and the second derivative use them.

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/ops/common/precision.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops::detail {

/// Each sample's mean and inverse deviation.
inline std::tuple<at::Tensor, at::Tensor> sample_statistics(const at::Tensor& features,
                                                            const Grouping& samples, double eps) {
  const at::Tensor wide = widened(features);
  const at::Tensor mean = dynamic_scatter(wide, samples, "mean");
  const at::Tensor squares = wide.sub(spread(mean, samples)).square();
  return {mean, dynamic_scatter(squares, samples, "mean").add(eps).rsqrt()};
}

/// The results of instance_norm_backward_impl.
inline std::tuple<at::Tensor, at::Tensor, at::Tensor> instance_norm_gradients(
    const at::Tensor& grad, const at::Tensor& features, const Grouping& samples,
    const at::Tensor& weight, const at::Tensor& mean, const at::Tensor& inverse_deviation) {
  const at::Tensor upstream = widened(grad);
  const at::Tensor normal =
      widened(features).sub(spread(mean, samples)).mul(spread(inverse_deviation, samples));
  const at::Tensor of_weight = dynamic_scatter(upstream.mul(normal), samples, "sum");
  const at::Tensor of_bias = dynamic_scatter(upstream, samples, "sum");
  const at::Tensor rows = samples.offsets().diff().clamp_min(1).unsqueeze(1);
  const at::Tensor fit =
      spread(of_bias.div(rows), samples).addcmul(normal, spread(of_weight.div(rows), samples));
  const at::Tensor of_features =
      upstream.sub(fit).mul(spread(inverse_deviation.mul(weight), samples));
  return {of_features.to(features.scalar_type()), of_weight, of_bias};
}

}  // namespace voxops::detail
