#include "bindings.h"

PYBIND11_MODULE(_C, module) {
  voxops::bindings::bind_registry(module);
  voxops::bindings::bind_coordinates(module);
  voxops::bindings::bind_sparse(module);
  voxops::bindings::bind_mmcv(module);
}
