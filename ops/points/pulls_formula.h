#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include <tuple>

namespace voxops::points {

/// neighbor_pulls_impl as calls that autograd and tracers can follow. take_rows(matrix, rows) gives
/// those rows of the matrix, with zeros for one that is out of range.
template <class TakeRows>
std::tuple<at::Tensor, at::Tensor> pulls_by_formula(const at::Tensor& grad,
                                                    const at::Tensor& points,
                                                    const at::Tensor& queries,
                                                    const at::Tensor& rows,
                                                    const TakeRows& take_rows) {
  const at::Tensor is_gap = rows.lt(0);
  at::Tensor sources = rows;
  if (points.dim() == 3) {
    const at::Tensor samples = at::arange(points.sym_size(0), rows.options());
    sources = rows.add(samples.view({-1, 1, 1}), /*alpha=*/points.sym_size(1));
  }
  sources = sources.masked_fill(is_gap, -1).flatten();
  const at::Tensor neighbors =
      take_rows(points.flatten(0, -2), sources).unflatten_symint(0, rows.sym_sizes());
  const at::Tensor pulls = queries.unsqueeze(-2).sub(neighbors).mul(grad.mul(2).unsqueeze(-1));
  return {pulls.masked_fill_(is_gap.unsqueeze(-1), 0).flatten(0, -2), sources};
}

}  // namespace voxops::points
