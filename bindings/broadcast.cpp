#include "voxops/ops/broadcast/broadcast.h"
#include "bindings.h"
#include "released.h"

namespace voxops::bindings {

void bind_broadcast(pybind11::module_& module) {
  module.def("broadcast", released(&broadcast));
}

}  // namespace voxops::bindings
