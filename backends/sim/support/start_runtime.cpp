// A real vendor's runtime is imported by its users. This one starts when its backend is loaded.

#include <torch_sim.h>

#include "voxops/registry/backend_entry.h"

void voxops_set_up_backend() {
  torch_sim::start();
}
