// The operator behind sum_rows() of parameters.h. It reduces all rows as one crowded group, which
// fixes the order of the terms.

#include <ATen/ops/arange.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/convolution/parameters.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

Tensor sum_rows_kernel(const Tensor& rows) {
  Argument("sum_rows", "rows", rows).dims(2).floating();
  const at::TensorOptions ints = rows.options().dtype(at::kInt);
  const Tensor order = at::arange(rows.size(0), ints);
  const Tensor offsets = at::arange(2, ints).mul_(rows.size(0));
  return std::get<0>(reduce_groups_impl(rows.contiguous(), order.new_zeros(order.sizes()), order,
                                        offsets, /*crowded=*/true, SUM, /*with_winners=*/false))
      .squeeze(0);
}
using SumRows = detail::Operator<"_sum_rows", sum_rows_kernel>;

struct SumRowsGradient : torch::autograd::Function<SumRowsGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& rows) {
    context->saved_data["shape"] = rows.sym_sizes();
    return SumRows::call_below_autograd(rows);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {grads[0].expand_symint(context->saved_data["shape"].toSymIntVector())};
  }
};

}  // namespace

Tensor detail::sum_rows(const Tensor& rows) {
  return SumRows::call(rows);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.convolution");
  SumRows::define<SumRowsGradient>(library, {"(Tensor rows) -> Tensor"});
}

}  // namespace voxops
