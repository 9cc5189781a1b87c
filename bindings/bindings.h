#pragma once

// Operators reach Python through torch.ops. The extension holds what a schema cannot express:
// the registry, whatever takes a coordinate manager, and mmcv's functions that fill buffers.
// Those that a layer calls take positional arguments, since keywords cost microseconds.

#include <pybind11/pybind11.h>

namespace voxops::bindings {

void bind_registry(pybind11::module_& module);
void bind_coordinates(pybind11::module_& module);
void bind_broadcast(pybind11::module_& module);
void bind_convolution(pybind11::module_& module);
void bind_interpolation(pybind11::module_& module);
void bind_masked(pybind11::module_& module);
void bind_normalization(pybind11::module_& module);
void bind_pool(pybind11::module_& module);
void bind_scatter(pybind11::module_& module);
void bind_voxelize(pybind11::module_& module);

}  // namespace voxops::bindings
