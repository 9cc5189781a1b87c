#pragma once

#include <ATen/core/Tensor.h>

namespace voxops::points {

/// The gradient of the distances that a search found, pair by pair (see pulls_impl.h). Its sums
/// have a fixed order, and can be differentiated again.
class Pulls {
 public:
  /// `grad` and `rows` are [queries, k]. The clouds are as the caller of the search gave them.
  Pulls(const at::Tensor& grad, const at::Tensor& points, const at::Tensor& queries,
        const at::Tensor& rows);

  /// Summed for each query, which gives the queries' gradient.
  at::Tensor per_query() const;
  /// Summed for each point, which gives the opposite of the points' gradient.
  at::Tensor per_point() const;

 private:
  at::Tensor points_;
  at::Tensor pulls_;    ///< [pairs, D]
  at::Tensor sources_;  ///< int32 [pairs]
  c10::SymDimVector pair_shape_;
};

}  // namespace voxops::points
