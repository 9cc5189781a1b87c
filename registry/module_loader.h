#pragma once

#include <filesystem>
#include <vector>

#include "voxops/registry/registration.h"

namespace voxops::registry {

/// Opens a backend module and installs all the kernels that name their device, or throws and
/// installs none. Returns all that it offered. The module stays mapped until exit.
std::vector<Offer> load_module(const std::filesystem::path& path);

}  // namespace voxops::registry
