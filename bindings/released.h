#pragma once

#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace voxops::bindings {

/// Translates torch's errors, and drops the GIL: the manager's lock must never wait behind it.
template <class Function>
auto released(Function function) {
  return torch::wrap_pybind_function_no_gil(std::move(function));
}

}  // namespace voxops::bindings
