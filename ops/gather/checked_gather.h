#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/gather/gather_tensors.h"

namespace voxops::gathering {

inline constexpr const char* kGather = "gather";

/// Checks the shapes of a gather, and puts its tensors in the three-dimensional form of
/// gather_impl.h.
class CheckedGather {
 public:
  /// `features` is only the shape, since the gradient of the features does not read them.
  CheckedGather(at::IntArrayRef features, const at::Tensor& rows, bool is_weighted,
                bool channels_first);

  int64_t points() const { return features_.rows; }
  int64_t all_points() const { return features_.samples * features_.rows; }
  at::IntArrayRef result_shape() const { return result_shape_; }

  at::Tensor rows() const;
  at::Tensor features(const at::Tensor& features) const;
  /// From a tensor in the result's shape.
  at::Tensor grad(const at::Tensor& grad) const;
  /// In the dtype that `values` accumulate in.
  std::optional<at::Tensor> weights(const std::optional<at::Tensor>& weights,
                                    const at::Tensor& values) const;

 private:
  const at::Tensor* rows_;
  BatchShape features_;
  int64_t results_;
  int64_t terms_;
  at::DimVector result_shape_;
};

/// A contiguous tensor in `shape`. One that has the shape already is spared the cost of a view.
at::Tensor shaped(const at::Tensor& tensor, at::IntArrayRef shape);

}  // namespace voxops::gathering
