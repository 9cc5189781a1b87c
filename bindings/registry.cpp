#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include <map>
#include <string>

#include "bindings.h"
#include "voxops/registry/backends.h"
#include "voxops/registry/device_table.h"

namespace voxops::bindings {

namespace py = pybind11;

void bind_registry(py::module_& module) {
  py::enum_<BackendState>(module, "BackendState")
      .value("loaded", BackendState::loaded)
      .value("on_request", BackendState::on_request)
      .value("not_built", BackendState::not_built)
      .value("failed", BackendState::failed);
  py::class_<Backend>(module, "Backend")
      .def_readonly("name", &Backend::name)
      .def_readonly("state", &Backend::state)
      .def_readonly("reason", &Backend::reason)
      .def_readonly("path", &Backend::path)
      .def_readonly("impls", &Backend::impls);

  module.def("backends", torch::wrap_pybind_function(&backends));
  module.def("load_backend", torch::wrap_pybind_function(&load_backend));
  module.def("load_backend_for",
             torch::wrap_pybind_function([](const std::string& name, c10::Device device) {
               return load_backend_for(name, device.type());
             }));
  module.def("serves_any_device", torch::wrap_pybind_function(&serves_any_device));
  module.def("slots_filled_by", torch::wrap_pybind_function([](const std::string& name) {
               std::vector<std::pair<std::string, std::string>> slots;
               for (const auto& [device, impl] : slots_filled_by(name)) {
                 slots.emplace_back(c10::DeviceTypeName(device, /*lower_case=*/true), impl);
               }
               return slots;
             }));
  module.def("record_failure", &registry::record_failure);
  module.def("impl_has_default", [] {
    std::map<std::string, bool> impls;
    for (const registry::Table* table : registry::tables()) {
      impls[table->name()] = table->has_default();
    }
    return impls;
  });
}

}  // namespace voxops::bindings
