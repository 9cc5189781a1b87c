#pragma once

// The kernels of gather_impl.h for each layout. They write all of an `output` that is not empty.
// Call them inside a Threaded kernel.

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/gather/gather_tensors.h"

namespace voxops::cpu {

// Each layout has four: `copy` is gather_impl without weights, `blend` is gather_impl with them,
// `backward` is gather_backward_impl, and `multiply` is gather_weight_gradient_impl.

// With channels last, a point or a result is a *row*.

void copy_rows(const GatherView& view, const at::Tensor& features, const at::Tensor& output);

void blend_rows(const GatherView& view, const at::Tensor& features, const at::Tensor& weights,
                const at::Tensor& output);

void blend_rows_backward(const GroupingView& uses, const at::Tensor& grad,
                         const at::Tensor& weights, const at::Tensor& output);

void multiply_rows(const GatherView& view, const at::Tensor& grad, const at::Tensor& features,
                   const at::Tensor& output);

// With channels first, each channel of a sample is a *plane*.

void copy_planes(const GatherView& view, const at::Tensor& features, const at::Tensor& output);

void blend_planes(const GatherView& view, const at::Tensor& features, const at::Tensor& weights,
                  const at::Tensor& output);

void planes_backward(const at::Tensor& sources, const at::Tensor& grad,
                     const std::optional<at::Tensor>& weights, const at::Tensor& output);

void multiply_planes(const GatherView& view, const at::Tensor& grad, const at::Tensor& features,
                     const at::Tensor& output);

}  // namespace voxops::cpu
