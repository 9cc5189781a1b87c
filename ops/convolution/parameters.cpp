#include "voxops/ops/convolution/parameters.h"

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"

namespace voxops {

using at::Tensor;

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

void detail::check_convolved_rows(const char* name, const Tensor& rows, int64_t channels,
                                  const Tensor& weight) {
  const Argument argument(kConvolution, name, rows);
  argument.dims(2).floating().same_device(Argument(kConvolution, "weight", weight));
  TORCH_CHECK(rows.size(1) == channels, kConvolution, ": ", name, " must have the weight's ",
              channels, " channels, got shape ", rows.sizes());
  TORCH_CHECK(rows.scalar_type() == weight.scalar_type(), kConvolution, ": ", name,
              " must have the weight's dtype (", name_of(weight.scalar_type()),
              ") unless autocast is on, got ", name_of(rows.scalar_type()));
}

void detail::check_convolved_table(const char* name, const Tensor& table, const Tensor& weight) {
  Argument(kConvolution, name, table).dims(2).dtype(at::kInt);
  TORCH_CHECK(table.size(1) == weight.size(0), kConvolution,
              ": weight must have a matrix for each of the ", table.size(1),
              " offsets of the kernel, got shape ", weight.sizes());
}

Tensor detail::checked_matrices(const Tensor& features, const Tensor& weight, int64_t groups,
                                const std::optional<Tensor>& bias,
                                const std::optional<Tensor>& residual, const Tensor& neighbors) {
  Tensor matrices = grouped_weight(kConvolution, weight, groups);
  check_convolved_rows("features", features, groups * weight.size(1), weight);
  check_convolved_table("neighbors", neighbors, weight);
  const Argument parameter(kConvolution, "weight", weight);
  if (bias) {
    Argument(kConvolution, "bias", *bias)
        .shape({weight.size(2)})
        .dtype(weight.scalar_type())
        .same_device(parameter);
  }
  if (residual) {
    check_convolved_rows("residual", *residual, weight.size(2), weight);
    Argument(kConvolution, "residual", *residual)
        .same_rows(Argument(kConvolution, "the output", neighbors));
  }
  return matrices;
}

}  // namespace voxops
