#include "voxops/registry/backends.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>

#include "voxops/registry/module_loader.h"

namespace voxops {
namespace {

namespace fs = std::filesystem;

// The folders of the modules that wait for load_backend() and for load_backend_for().
constexpr const char* kOnRequest = "on_request";
constexpr const char* kAnyDevice = "any_device";

/// Holds NAME.so for each backend that loads by itself, NAME.skipped for each that was not built,
/// and the two folders above.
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

/// A backend, with what the catalogue must know of it beyond what users see.
struct Entry : Backend {
  bool any_device = false;
  std::vector<registry::Offer> offers{};
  std::set<c10::DeviceType> stands_in_on{};
};

/// Loads the backend's module, and records a failure in the entry instead of throwing it.
void try_to_load(Entry& backend) {
  try {
    backend.offers = registry::load_module(backend.path);
    for (const registry::Offer& offer : backend.offers) {
      backend.impls.emplace_back(offer.table->name());
      backend.any_device |= !offer.device;
    }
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

/// Installs all of the backend's kernels for any device as stand-ins, or throws and installs none.
void stand_in_on(c10::DeviceType device, Entry& backend) {
  TORCH_CHECK(backend.any_device, "load_backend: device must not be given for the ", backend.name,
              " backend, whose kernels name their own");
  if (backend.stands_in_on.contains(device)) {
    return;
  }
  std::vector<registry::Offer> portable = backend.offers;
  std::erase_if(portable, [](const registry::Offer& offer) { return offer.device.has_value(); });
  for (const registry::Offer& offer : portable) {
    TORCH_CHECK(!offer.table->has_stand_in(device), "load_backend: another backend stands in for ",
                offer.table->name(), " on ", device, " already");
  }
  for (const registry::Offer& offer : portable) {
    offer.table->install_stand_in(device, offer.kernel);
  }
  backend.stands_in_on.insert(device);
}

std::string how_to_load(const std::string& name, bool any_device) {
  return c10::str("it loads on request: call load_backend(\"", name, "\"",
                  any_device ? ", device=DEVICE" : "", ").");
}

/// Every backend that the process knows of, by name. Its first use loads the bundled ones.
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

  /// A copy, which stays valid while other threads load backends.
  Entry describe(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return find(name);
  }

  Backend load(const std::string& name_or_path, std::optional<c10::DeviceType> device) {
    const std::scoped_lock lock(mutex_);
    const bool is_path = name_or_path.find('/') != std::string::npos;
    Entry& backend = is_path ? add_module(name_or_path) : find(name_or_path);
    TORCH_CHECK(device || !backend.any_device || !backend.stands_in_on.empty(),
                "load_backend: device must be given for the ", backend.name,
                " backend, which serves any that it is asked to");
    // A module runs its initialisers only once, so a failure is final.
    if (backend.state == BackendState::on_request) {
      try_to_load(backend);
    }
    TORCH_CHECK(backend.state == BackendState::loaded, "load_backend: the ", backend.name,
                " backend is not loaded: ", backend.reason);
    if (device) {
      stand_in_on(*device, backend);
    }
    return backend;
  }

  void record_failure(const std::string& name, const std::string& reason) {
    const std::scoped_lock lock(mutex_);
    Entry& backend = backends_[name];
    if (backend.state != BackendState::loaded && backend.state != BackendState::failed) {
      backend = {{.name = name, .state = BackendState::failed, .reason = reason}};
    }
  }

 private:
  Catalogue() {
    for (const fs::path& path : files_in(kBundledDirectory, ".skipped")) {
      Entry& backend = backends_[path.stem()] = {{.name = path.stem()}};
      std::ifstream note(path);
      std::getline(note, backend.reason);
    }
    for (const char* folder : {kOnRequest, kAnyDevice}) {
      for (const fs::path& path : files_in(kBundledDirectory / folder, ".so")) {
        add_module(path);
      }
    }
    for (const fs::path& path : files_in(kBundledDirectory, ".so")) {
      try_to_load(add_module(path));
    }
  }

  Entry& add_module(const fs::path& file) {
    TORCH_CHECK(fs::is_regular_file(file), "load_backend: there is no file ", file.string());
    const std::string name = file.stem();
    const std::string path = fs::canonical(file);
    Entry& backend = backends_[name];
    if (backend.path != path) {
      TORCH_CHECK(backend.state != BackendState::loaded, "load_backend: a backend named ", name,
                  " is already loaded from ", backend.path);
      const bool any_device = file.parent_path().filename() == kAnyDevice;
      backend = {{.name = name,
                  .state = BackendState::on_request,
                  .reason = how_to_load(name, any_device),
                  .path = path},
                 any_device};
    }
    return backend;
  }

  Entry& find(const std::string& name) {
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
  std::map<std::string, Entry> backends_;
};

}  // namespace

std::vector<Backend> backends() {
  return Catalogue::instance().list();
}

Backend load_backend(const std::string& name_or_path) {
  return Catalogue::instance().load(name_or_path, std::nullopt);
}

bool serves_any_device(const std::string& name) {
  return Catalogue::instance().describe(name).any_device;
}

Backend load_backend_for(const std::string& name_or_path, c10::DeviceType device) {
  TORCH_CHECK(device != c10::kMeta, "load_backend: device must hold data, got meta");
  return Catalogue::instance().load(name_or_path, device);
}

std::vector<Slot> slots_filled_by(const std::string& name) {
  const Entry backend = Catalogue::instance().describe(name);
  std::vector<Slot> slots;
  for (const registry::Offer& offer : backend.offers) {
    if (offer.device) {
      slots.push_back({.device = *offer.device, .impl = offer.table->name()});
      continue;
    }
    for (const c10::DeviceType device : backend.stands_in_on) {
      if (!offer.table->has_kernel(device)) {
        slots.push_back({.device = device, .impl = offer.table->name()});
      }
    }
  }
  return slots;
}

void registry::load_bundled_backends() {
  Catalogue::instance();
}

void registry::record_failure(const std::string& name, const std::string& reason) {
  Catalogue::instance().record_failure(name, reason);
}

}  // namespace voxops
