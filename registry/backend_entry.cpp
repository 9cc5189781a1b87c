// Compiled into each backend module, not into the core library.

#include "voxops/registry/backend_entry.h"

#include <torch/version.h>

const voxops::registry::BackendEntry* voxops_backend_entry() {
  static constexpr voxops::registry::BackendEntry kEntry{
      .interface_version = voxops::registry::kBackendInterface, .torch_version = TORCH_VERSION};
  return &kEntry;
}
