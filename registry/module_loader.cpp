#include "voxops/registry/module_loader.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <dlfcn.h>
#include <torch/version.h>

#include <algorithm>
#include <string_view>

#include "voxops/registry/backend_entry.h"
#include "voxops/registry/registration.h"

namespace voxops::registry {
namespace {

struct Offer {
  Table* table;
  c10::DeviceType type;
  ErasedKernel kernel;
};

// Set while this thread runs a module's static initialisers, where an exception would abort.
thread_local std::vector<Offer>* held_offers = nullptr;

void* open_module(const std::filesystem::path& path, std::vector<Offer>& offers) {
  held_offers = &offers;
  const auto stop_holding = c10::make_scope_exit([] { held_offers = nullptr; });
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    const std::string_view error = dlerror();
    const bool stale = error.find("undefined symbol") != std::string_view::npos;
    TORCH_CHECK(false, error, stale ? ". Rebuild it against this voxops and this torch." : ".");
  }
  return module;
}

const BackendEntry& checked_entry(void* module, const std::string& path) {
  void* symbol = dlsym(module, "voxops_backend_entry");
  TORCH_CHECK(symbol != nullptr, path,
              " has no voxops_backend_entry symbol. Build it with voxops_add_backend().");
  const BackendEntry* entry = reinterpret_cast<decltype(&voxops_backend_entry)>(symbol)();
  TORCH_CHECK(entry->interface_version == kBackendInterface, path,
              " was built for backend interface ", entry->interface_version,
              ", but this voxops has interface ", kBackendInterface, ". Rebuild it.");
  TORCH_CHECK(std::string_view(entry->torch_version) == TORCH_VERSION, path,
              " was built against torch ", entry->torch_version, ", but voxops against torch ",
              TORCH_VERSION, ". Rebuild it.");
  return *entry;
}

void check_slots_are_free(const std::vector<Offer>& offers, const std::string& path) {
  for (const Offer& offer : offers) {
    const auto claims = std::ranges::count_if(offers, [&](const Offer& other) {
      return other.table == offer.table && other.type == offer.type;
    });
    TORCH_CHECK(claims == 1 && !offer.table->has_kernel(offer.type), path, " registers ",
                offer.table->name(), ", which is already registered for ", offer.type, ".");
  }
}

}  // namespace

bool offer_kernel(Table& table, c10::DeviceType type, ErasedKernel kernel) {
  if (held_offers != nullptr) {
    held_offers->push_back({.table = &table, .type = type, .kernel = kernel});
  } else {
    table.install(type, kernel);
  }
  return true;
}

std::vector<std::string> load_module(const std::filesystem::path& path) {
  std::vector<Offer> offers;
  const BackendEntry& entry = checked_entry(open_module(path, offers), path.string());
  check_slots_are_free(offers, path.string());
  if (entry.set_up != nullptr) {
    entry.set_up();
  }
  std::vector<std::string> impls;
  for (const Offer& offer : offers) {
    offer.table->install(offer.type, offer.kernel);
    impls.emplace_back(offer.table->name());
  }
  return impls;
}

}  // namespace voxops::registry
