#pragma once

// A backend's plan is any number of tensors, of any sizes and dtypes. A schema must look the same
// on every backend, so there a plan travels as a *handle*: one byte on the CPU, whose storage owns
// the plan's tensors. Neither making nor opening a handle copies anything or waits for the device.

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <vector>

#include "voxops/registry/device_table.h"

namespace voxops::detail {

/// The handle of `parts`, which `planner` made for `subject`.
at::Tensor plan_handle(const registry::Table& planner, const at::Tensor& subject,
                       std::vector<at::Tensor> parts);

/// The handle of a plan that `make` will make when the handle is first opened. It suits a large
/// plan that is needed long after its subject, and takes no memory until then.
at::Tensor deferred_plan_handle(const registry::Table& planner, const at::Tensor& subject,
                                std::function<std::vector<at::Tensor>()> make);

/// The tensors that a handle was made with. A deferred one has none, and so has any other tensor.
at::TensorList plan_parts(const at::Tensor& handle);

/// The plan of a handle of either kind, ready for the current stream.
std::vector<at::Tensor> opened(const at::Tensor& handle);

/// Whether `planner` made this handle for this very tensor. A copy of a handle owns no plan.
bool is_plan_for(const at::Tensor& handle, const registry::Table& planner,
                 const at::Tensor& subject);

/// The plan in `handle` if that is the right one, and otherwise a new one. So a handle only ever
/// saves time, and no argument can make a kernel read a plan that is not its own.
template <class Planner, class... Sizes>
std::vector<at::Tensor> open_plan(const std::optional<at::Tensor>& handle, const Planner& planner,
                                  const at::Tensor& subject, const Sizes&... sizes) {
  return handle && is_plan_for(*handle, planner, subject) ? opened(*handle)
                                                          : planner(subject, sizes...);
}

}  // namespace voxops::detail
