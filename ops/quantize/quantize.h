#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "voxops/registry/export.h"

namespace voxops {

struct UniqueRows {
  at::Tensor index;    ///< int64 [M]: the first occurrence of each distinct row, ascending
  at::Tensor inverse;  ///< int64 [N]: each row's place in `index`
};

/// The distinct rows of an int32 or int64 matrix, in order of first occurrence.
VOXOPS_API UniqueRows unique_rows(const at::Tensor& rows);

struct QuantizeOptions {
  std::optional<at::Tensor> features{};  ///< [N, ...]; a floating [N, C] unless reduced by "first"
  std::optional<at::Tensor> labels{};    ///< integer [N]
  std::string reduce = "first";          ///< "first", "sum", "mean" or "max"
  int64_t ignore_label = -100;           ///< for a voxel whose points disagree
  /// int32 or int64. By default int64 for int64 points, otherwise int32.
  std::optional<at::ScalarType> coord_dtype{};
};

struct Quantized {
  at::Tensor coords;  ///< [M, D], in order of first occurrence
  at::Tensor index;
  at::Tensor inverse;
  std::optional<at::Tensor> features;
  std::optional<at::Tensor> labels;
};

/// The occupied cells floor(points / voxel_size) of `points` [N, D], for one size or D of them.
/// Differentiable in the features.
VOXOPS_API Quantized quantize(const at::Tensor& points, at::ArrayRef<double> voxel_size = 1.0,
                              const QuantizeOptions& options = {});

}  // namespace voxops
