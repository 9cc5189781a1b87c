#include "voxops/ops/convolution/parameters.h"

#include <ATen/ops/arange.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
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

Tensor detail::grouped_weight(const char* op, const Tensor& weight, int64_t groups) {
  Argument(op, "weight", weight).dims(3).floating();
  const at::IntArrayRef size = weight.sizes();
  TORCH_CHECK(weight.numel() > 0 && size[0] <= kMaxKernelVolume, op,
              ": weight must have from 1 to ", kMaxKernelVolume,
              " offsets and at least one channel each way, got ", size[0], " offsets from ",
              size[1], " to ", size[2], " channels");
  TORCH_CHECK(groups >= 1 && size[2] % groups == 0, op,
              ": groups must divide the weight's output channels (", size[2], "), got ", groups);
  TORCH_CHECK(size[2] <= kMaxChannels && size[1] * groups <= kMaxChannels, op,
              ": weight must have at most ", kMaxChannels, " channels each way, got ",
              size[1] * groups, " and ", size[2]);
  const int64_t outputs = size[2] / groups;
  const at::IntArrayRef step = weight.strides();
  return weight.as_strided({size[0], groups, size[1], outputs},
                           {step[0], step[2] * outputs, step[1], step[2]});
}

Tensor detail::sum_rows(const Tensor& rows) {
  return SumRows::call(rows);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.convolution");
  SumRows::define<SumRowsGradient>(library, {"(Tensor rows) -> Tensor"});
}

}  // namespace voxops
