#pragma once

#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace voxops::bindings {

/// Wraps a function so that it runs without Python's lock, and so that torch's errors become
/// Python's. Other Python threads then run while it computes or waits for the lock of the caches.
template <class Function>
auto without_gil(Function function) {
  return torch::wrap_pybind_function_no_gil(std::move(function));
}

}  // namespace voxops::bindings
