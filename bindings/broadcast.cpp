#include "voxops/ops/broadcast/broadcast.h"
#include "bindings.h"
#include "without_gil.h"

namespace voxops::bindings {

void bind_broadcast(pybind11::module_& module) {
  module.def("broadcast", without_gil(&broadcast));
}

}  // namespace voxops::bindings
