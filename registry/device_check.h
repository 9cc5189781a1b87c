#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <type_traits>

#include "voxops/registry/export.h"

namespace voxops::registry {

/// Whether a kernel could read the tensor. It cannot read a tracer's or a transform's.
VOXOPS_API bool has_memory(const at::Tensor& tensor);

/// Finds the one device of a call's tensors, looking into optionals and lists. It refuses a tensor
/// that has no memory for a kernel to read, such as a tracer's.
class VOXOPS_API CommonDevice {
 public:
  template <class... Arguments>
  static c10::Device of(const char* impl, const Arguments&... arguments) {
    CommonDevice common(impl);
    ((common.visit(arguments), ++common.position_), ...);
    if (!common.device_) [[unlikely]] {
      common.fail_no_tensor();
    }
    return *common.device_;
  }

 private:
  explicit CommonDevice(const char* impl) : impl_(impl) {}

  void visit(const at::Tensor& tensor) {
    if (!tensor.defined()) {
      return;
    }
    check_has_memory(tensor);
    if (!device_) {
      device_ = tensor.device();
    } else if (*device_ != tensor.device()) [[unlikely]] {
      fail_mismatch(*device_, tensor.device());
    }
  }

  void visit(const std::optional<at::Tensor>& tensor) {
    if (tensor) {
      visit(*tensor);
    }
  }

  template <class Other>
  void visit(const Other& argument) {
    if constexpr (std::is_convertible_v<const Other&, at::TensorList>) {
      for (const at::Tensor& tensor : at::TensorList(argument)) {
        visit(tensor);
      }
    }
  }

  void check_has_memory(const at::Tensor& tensor) const;
  [[noreturn]] void fail_no_tensor() const;
  [[noreturn]] void fail_mismatch(c10::Device expected, c10::Device found) const;

  const char* impl_;
  int position_ = 0;
  std::optional<c10::Device> device_;
};

}  // namespace voxops::registry
