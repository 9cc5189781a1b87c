#pragma once

#include <c10/core/DeviceType.h>

#include <cstdint>
#include <string>
#include <vector>

#include "voxops/registry/export.h"

namespace voxops {

enum class BackendState : std::uint8_t {
  loaded,
  on_request,  ///< built, and waiting for load_backend()
  not_built,
  failed,
};

struct Backend {
  std::string name;
  BackendState state = BackendState::not_built;
  std::string reason{};              ///< why it is not loaded, and what to do about it
  std::string path{};                ///< of the module; empty if not built
  std::vector<std::string> impls{};  ///< the `_impl`s that it registered
};

/// Every backend that was shipped beside the library or passed to load_backend(), by name.
VOXOPS_API std::vector<Backend> backends();

/// Loads a backend by name, or from the path of its module (anything with a slash). Loading twice
/// does nothing. A failure throws, and leaves the other backends working.
VOXOPS_API Backend load_backend(const std::string& name_or_path);

/// Whether the backend's kernels run on any device, so that it is loaded with load_backend_for().
VOXOPS_API bool serves_any_device(const std::string& name);

/// Loads a backend that serves any device, and lets its kernels stand in on `device`. A kernel that
/// another backend registers for the device takes precedence, whichever is loaded first.
VOXOPS_API Backend load_backend_for(const std::string& name_or_path, c10::DeviceType device);

/// The place of one device in one `_impl`.
struct Slot {
  c10::DeviceType device;
  std::string impl;
};

/// The slots in which a call would now run the backend's kernel.
VOXOPS_API std::vector<Slot> slots_filled_by(const std::string& name);

namespace registry {

/// Loads the modules beside the core library, once. The first call of any operator does so too.
VOXOPS_API void load_bundled_backends();

/// Lists a backend whose module could not even be found, so that errors can give the cause.
VOXOPS_API void record_failure(const std::string& name, const std::string& reason);

}  // namespace registry
}  // namespace voxops
