#pragma once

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

namespace registry {

/// Loads the modules beside the core library, once. The first call of any operator does so too.
VOXOPS_API void load_bundled_backends();

/// Lists a backend whose module could not even be found, so that errors can give the cause.
VOXOPS_API void record_failure(const std::string& name, const std::string& reason);

}  // namespace registry
}  // namespace voxops
