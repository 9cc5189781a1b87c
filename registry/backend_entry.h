#pragma once

#include "voxops/registry/export.h"

namespace voxops::registry {

/// Changes whenever a backend built against older headers could misbehave.
inline constexpr int kBackendInterface = 1;

/// What a backend module says of itself. `interface_version` stays first in every version.
struct BackendEntry {
  int interface_version;
  const char* torch_version;
};

}  // namespace voxops::registry

/// The one symbol that the loader looks for. voxops_add_backend() compiles it into every module.
extern "C" VOXOPS_API const voxops::registry::BackendEntry* voxops_backend_entry();
