#pragma once

// Moves rows to and from a dense tensor [B, C, X1, ..., XD], in which each channel of a sample is
// a plane. The tensors are those of dense_impl.h, and `dense` is not empty. Call these inside a
// Threaded kernel.

#include <ATen/core/Tensor.h>

#include "voxops/ops/dense/dense_grid.h"

namespace voxops::cpu {

/// Writes all of `dense`.
void rows_to_planes(const at::Tensor& features, const at::Tensor& coords, const DenseGrid& grid,
                    const at::Tensor& dense);

/// Writes all of `features`.
void planes_to_rows(const at::Tensor& dense, const at::Tensor& coords, const DenseGrid& grid,
                    const at::Tensor& features);

}  // namespace voxops::cpu
