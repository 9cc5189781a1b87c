#pragma once

// From tensors to the arguments of the convolution launchers.

#include <optional>

#include "convolution/arguments.h"
#include "support/tensors.h"

namespace voxops::cuda {

/// The fastest path for groups of these widths. The environment variable VOXOPS_CUDA_CONVOLUTION
/// forces fma, mma or wgmma instead, or the newest before it that suits the dtype and the device.
Path choose_path(const Context& context, FloatType type, int64_t groups, int64_t inputs,
                 int64_t outputs);

inline Path choose_path(const Context& context, const at::Tensor& weight) {
  return choose_path(context, float_type_of(weight), weight.size(1), weight.size(2),
                     weight.size(3));
}

inline Weight weight_of(const at::Tensor& weight) {
  const auto size = [&](int64_t axis) { return static_cast<int>(weight.size(axis)); };
  return {.data = weight.const_data_ptr(),
          .volume = size(0),
          .groups = size(1),
          .inputs = size(2),
          .outputs = size(3),
          .offset_step = weight.stride(0),
          .group_step = weight.stride(1),
          .input_step = weight.stride(2),
          .output_step = weight.stride(3)};
}

inline GroupedRows grouped(const at::Tensor& rows, int64_t groups) {
  const auto channels = static_cast<int>(rows.size(1) / groups);
  return {.data = rows.const_data_ptr(),
          .count = rows_of(rows),
          .groups = static_cast<int>(groups),
          .channels = channels,
          .group_pitch = channels};
}

/// The order of the table's rows that convolution_plan_impl has made, or null for their own.
inline const int32_t* order_in(at::TensorList plan, const at::Tensor& table) {
  TORCH_CHECK(plan.empty() || (plan[0].scalar_type() == at::kInt && plan[0].is_contiguous() &&
                               plan[0].numel() == table.size(0)),
              "convolution: plan must be the one that was made for its table");
  return plan.empty() ? nullptr : plan[0].const_data_ptr<int32_t>();
}

inline const void* data_or_null(const std::optional<at::Tensor>& tensor) {
  return tensor ? tensor->const_data_ptr() : nullptr;
}

}  // namespace voxops::cuda
