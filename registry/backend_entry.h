#pragma once

#include "voxops/registry/export.h"

namespace voxops::registry {

/// Changes whenever a backend built against older headers could misbehave.
inline constexpr int kBackendInterface = 1;

/// What a backend module says of itself. `interface_version` stays first in every version.
struct BackendEntry {
  int interface_version;
  const char* torch_version;
  void (*set_up)();  ///< may be null
};

}  // namespace voxops::registry

/// A module may define this. It runs once the versions are known to match, before the kernels are
/// installed, and may throw to refuse. It must not initialise a device.
[[gnu::weak, gnu::visibility("hidden")]] void voxops_set_up_backend();

/// The one symbol that the loader looks for. voxops_add_backend() compiles it into every module.
extern "C" VOXOPS_API const voxops::registry::BackendEntry* voxops_backend_entry();
