#include "bindings.h"

PYBIND11_MODULE(_C, module) {
  voxops::bindings::bind_registry(module);
  voxops::bindings::bind_coordinates(module);
  voxops::bindings::bind_broadcast(module);
  voxops::bindings::bind_convolution(module);
  voxops::bindings::bind_interpolation(module);
  voxops::bindings::bind_masked(module);
  voxops::bindings::bind_normalization(module);
  voxops::bindings::bind_pool(module);
  voxops::bindings::bind_scatter(module);
  voxops::bindings::bind_voxelize(module);
}
