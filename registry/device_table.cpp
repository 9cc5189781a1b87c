#include "voxops/registry/device_table.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>

#include <mutex>
#include <string>

#include "voxops/registry/backends.h"

namespace voxops::registry {
namespace {

struct TableList {
  std::mutex mutex;
  std::vector<const Table*> tables;
};

TableList& table_list() {
  static TableList list;
  return list;
}

std::string device_name(c10::DeviceType type) {
  return c10::DeviceTypeName(type, /*lower_case=*/true);
}

std::string devices_with_kernel(const Table& table) {
  std::vector<std::string> names;
  for (int index = 0; index < c10::COMPILE_TIME_MAX_DEVICE_TYPES; ++index) {
    const auto type = static_cast<c10::DeviceType>(index);
    if (table.has_kernel(type)) {
      names.push_back(device_name(type));
    }
  }
  return names.empty() ? "none" : c10::Join(", ", names);
}

/// Why the device has no kernel, if a backend that is not loaded explains it, and what to do.
std::string remedy(const Table& table, const std::string& device) {
  std::string failures;
  for (const Backend& backend : backends()) {
    if (backend.state == BackendState::loaded) {
      continue;
    }
    const std::string cause =
        c10::str("The ", backend.name, " backend is not loaded: ", backend.reason);
    if (backend.name == device) {
      return cause;
    }
    if (backend.state == BackendState::failed) {
      failures += cause + " ";  // It never got to say which device it serves.
    }
  }
  return c10::str(failures, "Move the tensors to one of those devices, or load a backend that ",
                  "registers ", table.name(), " for ", device, ".");
}

/// Names the backends that could stand in on the device.
std::string offer_of_stand_ins(c10::DeviceType type) {
  std::string offer;
  for (const Backend& backend : backends()) {
    if (type != c10::kMeta && serves_any_device(backend.name)) {
      offer += c10::str(" To run without kernels of the device's own, call load_backend(\"",
                        backend.name, "\", device=\"", device_name(type), "\").");
    }
  }
  return offer;
}

}  // namespace

Table::Table(const char* name, const std::type_info& signature, ErasedKernel default_kernel)
    : name_(name), default_kernel_(default_kernel), signature_(&signature) {
  TableList& list = table_list();
  const std::scoped_lock lock(list.mutex);
  list.tables.push_back(this);
}

Table::~Table() {
  TableList& list = table_list();
  const std::scoped_lock lock(list.mutex);
  std::erase(list.tables, this);
}

void Table::install(c10::DeviceType type, ErasedKernel kernel) {
  ErasedKernel empty = nullptr;
  TORCH_CHECK(kernels_[static_cast<size_t>(type)].compare_exchange_strong(empty, kernel), name_,
              " is already registered for ", type);
}

void Table::install_stand_in(c10::DeviceType type, ErasedKernel kernel) {
  ErasedKernel empty = nullptr;
  TORCH_CHECK(stand_ins_[static_cast<size_t>(type)].compare_exchange_strong(empty, kernel), name_,
              " already has a stand-in for ", type);
}

ErasedKernel Table::resolve_empty_slot(c10::Device device) const {
  load_bundled_backends();
  if (const ErasedKernel kernel = registered(device.type())) {
    return kernel;
  }
  if (const ErasedKernel kernel = stand_in(device.type())) {
    return kernel;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(has_default(), name_, ": implementation for device ", device,
                              " not found (backends that have it: ", devices_with_kernel(*this),
                              "). ", remedy(*this, device_name(device.type())),
                              offer_of_stand_ins(device.type()));
  return default_kernel_;
}

std::vector<const Table*> tables() {
  TableList& list = table_list();
  const std::scoped_lock lock(list.mutex);
  return list.tables;
}

}  // namespace voxops::registry
