#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace voxops::registry {

/// Opens a backend module and installs all of its kernels, or throws and installs none.
/// Returns the names of the `_impl`s it filled. The module stays mapped until exit.
std::vector<std::string> load_module(const std::filesystem::path& path);

}  // namespace voxops::registry
