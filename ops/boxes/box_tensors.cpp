#include "voxops/ops/boxes/box_tensors.h"

#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include <vector>

#include "voxops/ops/boxes/gradient_formula.h"
#include "voxops/ops/common/precision.h"

namespace voxops::box_math {
namespace {

int width_of(const at::Tensor& rows) {
  return rows.sym_size(1) == kBoxColumns ? kBoxColumns : kRectangleColumns;
}

at::Tensor as_rows(const Columns<at::Tensor>& columns, int width) {
  std::vector<at::Tensor> present(width);
  for (int column = 0; column < width; ++column) {
    present[column] = columns[box_column(column, width)];
  }
  return at::stack(present, 1);
}

}  // namespace

Box<at::Tensor> boxes_in(const at::Tensor& rows) {
  const int width = width_of(rows);
  Columns<at::Tensor> columns;
  for (int column = 0; column < width; ++column) {
    columns[box_column(column, width)] = rows.select(1, column);
  }
  if (width == kRectangleColumns) {
    columns[2] = at::zeros_like(columns[0]);
    columns[5] = at::ones_like(columns[0]);
  }
  const Columns<at::Tensor> valid = zeros_unless_valid(columns);
  const at::Tensor yaw = detail::has_float64(rows.device()) ? valid[6].to(at::kDouble) : valid[6];
  return box_of(valid, yaw.cos().to(rows.scalar_type()), yaw.sin().to(rows.scalar_type()));
}

std::tuple<at::Tensor, at::Tensor> gradients_of_rows(const at::Tensor& grad,
                                                     const at::Tensor& first,
                                                     const at::Tensor& second, OverlapMode mode) {
  const auto gradients = overlap_gradients(boxes_in(first), boxes_in(second), mode, grad);
  return {as_rows(gradients.first, width_of(first)), as_rows(gradients.second, width_of(first))};
}

}  // namespace voxops::box_math
