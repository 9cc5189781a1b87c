// An entry point from another torch, from another interface too, or none at all.

#include "voxops/registry/backend_entry.h"

#ifdef INTERFACE_STEP
const voxops::registry::BackendEntry* voxops_backend_entry() {
  static const voxops::registry::BackendEntry kEntry{
      .interface_version = voxops::registry::kBackendInterface + INTERFACE_STEP,
      .torch_version = "1.0.0",
      .set_up = nullptr};
  return &kEntry;
}
#endif
