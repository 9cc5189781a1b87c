#pragma once

// Operators reach Python through torch.ops. The extension holds what a schema cannot express.

#include <pybind11/pybind11.h>

namespace voxops::bindings {

void bind_registry(pybind11::module_& module);
void bind_coordinates(pybind11::module_& module);
void bind_sparse(pybind11::module_& module);
void bind_mmcv(pybind11::module_& module);

}  // namespace voxops::bindings
