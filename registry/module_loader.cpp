#include "voxops/registry/module_loader.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/Type.h>
#include <dlfcn.h>
#include <torch/version.h>

#include <algorithm>
#include <string_view>

#include "voxops/registry/backend_entry.h"

namespace voxops::registry {
namespace {

// Set while this thread runs a module's static initialisers, where an exception would abort.
thread_local std::vector<Offer>* held_offers = nullptr;

/// What to do about an error of the dynamic linker.
const char* advice_for(std::string_view error) {
  if (error.find("undefined symbol") != std::string_view::npos) {
    return " Rebuild it against this voxops and this torch.";
  }
  if (error.find("cannot open shared object file") != std::string_view::npos) {
    return " Install that library, or add its directory to LD_LIBRARY_PATH.";
  }
  return "";
}

void* open_module(const std::filesystem::path& path, std::vector<Offer>& offers) {
  held_offers = &offers;
  const auto stop_holding = c10::make_scope_exit([] { held_offers = nullptr; });
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    const std::string_view error = dlerror();
    TORCH_CHECK(false, error, ".", advice_for(error));
  }
  return module;
}

BackendEntry checked_entry(void* module, const std::string& path) {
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

/// A table is linked by its name alone, so the linker cannot see that its type has changed.
void check_signature(const Offer& offer, const std::string& backend) {
  TORCH_CHECK(*offer.signature == offer.table->signature(), backend,
              " was built against another signature of ", offer.table->name(), ": ",
              c10::demangle(offer.signature->name()), ", where this voxops has ",
              c10::demangle(offer.table->signature().name()), ". Rebuild it.");
}

void check_slot_is_free(const Offer& offer, const std::vector<Offer>& all,
                        const std::string& path) {
  const auto claims = std::ranges::count_if(all, [&](const Offer& other) {
    return other.table == offer.table && other.device == offer.device;
  });
  const bool is_taken = offer.device && offer.table->has_kernel(*offer.device);
  TORCH_CHECK(claims == 1 && !is_taken, path, " registers ", offer.table->name(),
              ", which is already registered for ",
              offer.device ? c10::str(*offer.device) : "any device", ".");
}

}  // namespace

bool submit(const Offer& offer) {
  if (held_offers != nullptr) {
    held_offers->push_back(offer);
    return true;
  }
  check_signature(offer, "a kernel");
  TORCH_CHECK(offer.device, offer.table->name(),
              ": a kernel for any device must be in a module that load_backend() opens");
  offer.table->install(*offer.device, offer.kernel);
  return true;
}

bool offer_kernel(Table& table, c10::DeviceType type, ErasedKernel kernel) {
  return submit(
      {.table = &table, .device = type, .kernel = kernel, .signature = &table.signature()});
}

std::vector<Offer> load_module(const std::filesystem::path& path) {
  const std::string file = path.string();
  std::vector<Offer> offers;
  const BackendEntry entry = checked_entry(open_module(path, offers), file);
  for (const Offer& offer : offers) {
    check_signature(offer, file);
    check_slot_is_free(offer, offers, file);
  }
  if (entry.set_up != nullptr) {
    entry.set_up();
  }
  for (const Offer& offer : offers) {
    if (offer.device) {
      offer.table->install(*offer.device, offer.kernel);
    }
  }
  return offers;
}

}  // namespace voxops::registry
