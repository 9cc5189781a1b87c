// Compiled into each backend module, not into the core library.

#include "voxops/registry/backend_entry.h"

#include <torch/version.h>

const voxops::registry::BackendEntry* voxops_backend_entry() {
  static const voxops::registry::BackendEntry kEntry{
      .interface_version = voxops::registry::kBackendInterface,
      .torch_version = TORCH_VERSION,
      .set_up = &voxops_set_up_backend};
  return &kEntry;
}
