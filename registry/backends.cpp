#include "voxops/registry/backends.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

#include "voxops/registry/module_loader.h"

namespace voxops {
namespace {

namespace fs = std::filesystem;

/// Holds NAME.so, on_request/NAME.so and, for a backend that was not built, NAME.skipped.
fs::path bundled_directory() {
  Dl_info library{};
  TORCH_INTERNAL_ASSERT(dladdr(reinterpret_cast<void*>(&bundled_directory), &library) != 0);
  return fs::absolute(library.dli_fname).parent_path() / "voxops-backends";
}

// Resolved while the library loads: a relative library path would not survive a chdir.
const fs::path kBundledDirectory = bundled_directory();

std::vector<fs::path> files_in(const fs::path& directory, const std::string& extension) {
  std::vector<fs::path> files;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, missing)) {
    if (entry.path().extension() == extension) {
      files.push_back(entry.path());
    }
  }
  return files;
}

void try_to_load(Backend& backend) {
  try {
    backend.impls = registry::load_module(backend.path);
    backend.state = BackendState::loaded;
    backend.reason.clear();
  } catch (const c10::Error& error) {
    backend.state = BackendState::failed;
    backend.reason = error.msg();
  } catch (const std::exception& error) {
    backend.state = BackendState::failed;
    backend.reason = error.what();
  }
}

class Catalogue {
 public:
  static Catalogue& instance() {
    static Catalogue catalogue;
    return catalogue;
  }

  std::vector<Backend> list() {
    const std::scoped_lock lock(mutex_);
    std::vector<Backend> result;
    result.reserve(backends_.size());
    for (const auto& [name, backend] : backends_) {
      result.push_back(backend);
    }
    return result;
  }

  Backend load(const std::string& name_or_path) {
    const std::scoped_lock lock(mutex_);
    const bool is_path = name_or_path.find('/') != std::string::npos;
    Backend& backend = is_path ? add_module(name_or_path) : find(name_or_path);
    // A module runs its initialisers only once, so a failure is final.
    if (backend.state == BackendState::on_request) {
      try_to_load(backend);
    }
    TORCH_CHECK(backend.state == BackendState::loaded, "load_backend: the ", backend.name,
                " backend is not loaded: ", backend.reason);
    return backend;
  }

  void record_failure(const std::string& name, const std::string& reason) {
    const std::scoped_lock lock(mutex_);
    Backend& backend = backends_[name];
    if (backend.state != BackendState::loaded && backend.state != BackendState::failed) {
      backend = {.name = name, .state = BackendState::failed, .reason = reason};
    }
  }

 private:
  Catalogue() {
    for (const fs::path& path : files_in(kBundledDirectory, ".skipped")) {
      Backend& backend = backends_[path.stem()] = {.name = path.stem()};
      std::ifstream note(path);
      std::getline(note, backend.reason);
    }
    for (const fs::path& path : files_in(kBundledDirectory / "on_request", ".so")) {
      add_module(path);
    }
    for (const fs::path& path : files_in(kBundledDirectory, ".so")) {
      try_to_load(add_module(path));
    }
  }

  Backend& add_module(const fs::path& file) {
    TORCH_CHECK(fs::is_regular_file(file), "load_backend: there is no file ", file.string());
    const std::string name = file.stem();
    const std::string path = fs::canonical(file);
    Backend& backend = backends_[name];
    if (backend.path != path) {
      TORCH_CHECK(backend.state != BackendState::loaded, "load_backend: a backend named ", name,
                  " is already loaded from ", backend.path);
      backend = {.name = name,
                 .state = BackendState::on_request,
                 .reason = c10::str("it loads on request: call load_backend(\"", name, "\")."),
                 .path = path};
    }
    return backend;
  }

  Backend& find(const std::string& name) {
    const auto found = backends_.find(name);
    if (found == backends_.end()) {
      std::string known;
      for (const auto& [other, backend] : backends_) {
        known += (known.empty() ? "" : ", ") + other;
      }
      TORCH_CHECK(false, "load_backend: no backend is named '", name, "' (known: ", known, ")");
    }
    return found->second;
  }

  std::mutex mutex_;
  std::map<std::string, Backend> backends_;
};

}  // namespace

std::vector<Backend> backends() {
  return Catalogue::instance().list();
}

Backend load_backend(const std::string& name_or_path) {
  return Catalogue::instance().load(name_or_path);
}

void registry::load_bundled_backends() {
  Catalogue::instance();
}

void registry::record_failure(const std::string& name, const std::string& reason) {
  Catalogue::instance().record_failure(name, reason);
}

}  // namespace voxops
