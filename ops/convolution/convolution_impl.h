#pragma once

// Convolution over a neighbour table (see coordinates_impl.h), in which an entry out of range is a
// gap. Every kernel here has a default.
//
// Kernels receive checked tensors, which may have no rows and any alignment. All are contiguous but
// `weight`, a view [K, G, I, O] with any strides: for each of K offsets and G groups, a matrix from
// I >= 1 input channels to O >= 1 output channels. Features follow scatter_impl.h, and a call has
// one floating dtype. Results repeat bit for bit. No kernel need wait for the device, and none may
// keep a buffer that grows with pairs times channels.

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "voxops/ops/convolution/pair_list.h"
#include "voxops/ops/coordinates/coordinates_impl.h"

namespace voxops {

/// Whatever speeds up gathering through a table, such as an order of its rows. The default is none.
VOXOPS_API extern TablePlanner convolution_plan_impl;

/// The plan for the weight's gradient. The default is a PairList (see pair_list.h).
VOXOPS_API extern TablePlanner convolution_pairs_impl;

/// [M, G * O]: row m sums features[neighbors[m, k]] times weight[k] over the offsets k. Then come
/// `bias` [G * O], `residual` [M, G * O] and, with `relu`, a clamp at 0 that keeps NaN.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& weight,
                                         const at::Tensor& neighbors, at::TensorList plan,
                                         const std::optional<at::Tensor>& bias,
                                         const std::optional<at::Tensor>& residual, bool relu)>
    convolution_forward_impl;

/// convolution_forward_impl with batch norm by fixed statistics between the bias and the residual:
/// (sum + bias - mean) / sqrt(variance + eps) * scale + shift. The four vectors are [G * O], and
/// all have the features' dtype or all float32. `scale` and `shift` may be absent. They may be
/// folded into the weight and the bias, so the result is that of the separate steps within
/// rounding.
VOXOPS_API extern DeviceTable<at::Tensor(
    const at::Tensor& features, const at::Tensor& weight, const at::Tensor& neighbors,
    at::TensorList plan, const std::optional<at::Tensor>& bias, const at::Tensor& mean,
    const at::Tensor& variance, const std::optional<at::Tensor>& scale,
    const std::optional<at::Tensor>& shift, double eps, const std::optional<at::Tensor>& residual,
    bool relu)>
    convolution_normalized_impl;

/// The gradient [N, G * I], gathered from `grad` [M, G * O] through `reverse` [N, K], whose plan is
/// given. If `mirrored`, column k of the table belongs to weight[K - 1 - k]: a symmetric kernel on
/// one map is then its own reverse.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& weight,
                                         const at::Tensor& reverse, at::TensorList plan,
                                         bool mirrored)>
    convolution_backward_input_impl;

/// The gradient [K, I, G * O]. `pairs` is convolution_pairs_impl of `neighbors`.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& grad,
                                         const at::Tensor& neighbors, at::TensorList pairs,
                                         int64_t groups)>
    convolution_backward_weight_impl;

/// The name of the code that convolution_forward_impl would now run for this weight.
VOXOPS_API extern DeviceTable<std::string(const at::Tensor& weight)> convolution_path_impl;

/// Whether a loop across the groups beats a matrix product in each. That path is named "direct".
constexpr bool has_narrow_groups(int64_t groups, int64_t inputs, int64_t outputs) {
  return groups > 1 && inputs * outputs < 16;
}

/// Throws unless `pairs` has the tensors of a PairList for `neighbors`. Their values stay
/// untrusted.
VOXOPS_API PairList view_pair_list(at::TensorList pairs, const at::Tensor& neighbors);

}  // namespace voxops
