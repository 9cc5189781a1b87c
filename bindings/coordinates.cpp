#include "bindings.h"
#include "released.h"
#include "voxops/ops/coordinates/manager.h"

namespace voxops::bindings {
namespace {

namespace py = pybind11;
using at::Tensor;
using Key = CoordinateMapKey;
using Manager = CoordinateManager;
using Record = std::tuple<Axes, std::string, Tensor, int64_t, int64_t>;

void bind_key(py::module_& module) {
  py::class_<Key>(module, "MapKey")
      .def(py::init<Axes, std::string>())
      .def_readonly("tensor_stride", &Key::tensor_stride)
      .def_readonly("id", &Key::id);
}

void bind_region(py::module_& module) {
  py::class_<KernelRegion>(module, "Region")
      .def_static("cube", released(&KernelRegion::cube))
      .def_static("cross", released(&KernelRegion::cross))
      .def_static("custom", released(&KernelRegion::custom))
      .def("volume", released([](const KernelRegion& self, int64_t d) { return self.volume(d); }))
      .def("offsets", released([](const KernelRegion& self, const Axes& spacing) {
             return self.offsets(spacing);
           }))
      .def("tiles", released([](const KernelRegion& self, const Axes& stride) {
             return self.tiles(stride);
           }));
  module.def("per_axis", released([](const std::string& name, const Axes& values, int64_t d) {
               return per_axis(name.c_str(), values, d);
             }));
}

std::unique_ptr<Manager> restore(int64_t dimension, const std::vector<Record>& saved) {
  std::vector<Manager::Record> records;
  records.reserve(saved.size());
  for (const auto& [stride, id, coords, source, root] : saved) {
    records.push_back({.key = {stride, id}, .coords = coords, .source = source, .root = root});
  }
  return std::make_unique<Manager>(dimension, records);
}

std::vector<Record> save(const Manager& manager) {
  std::vector<Record> saved;
  for (const auto& [key, coords, source, root] : manager.records()) {
    saved.emplace_back(key.tensor_stride, key.id, coords, source, root);
  }
  return saved;
}

void bind_manager(py::module_& module) {
  py::class_<Manager>(module, "Manager")
      .def_static("restore", released(&restore))
      .def("records", released(&save))

      .def("coordinates",
           released([](Manager& self, const Key& key) { return self.coordinates(key); }))
      .def("insert", released([](Manager& self, const Tensor& coords, const Axes& stride,
                                 const std::string& id) {
             auto [key, index, inverse] = self.insert(coords, stride, id);
             return std::tuple(key, index, inverse);
           }))
      .def("stride", released([](Manager& self, const Key& key, const Axes& stride,
                                 const std::string& id) { return self.stride(key, stride, id); }))
      .def("scaled_stride",
           released([](Manager& self, const Key& key, const Axes& stride, bool transposed) {
             return transposed ? self.finer_stride(key, stride) : self.coarser_stride(key, stride);
           }))
      .def("expand", released([](Manager& self, const Key& key, const KernelRegion& region,
                                 const Axes& stride, bool transposed) {
             return self.expand(key, region, stride, transposed);
           }))
      .def("origin", released([](Manager& self, const std::optional<Key>& key) {
             return key ? self.origin(*key).key : self.origin();
           }))
      .def("unite", released([](Manager& self, const std::vector<Key>& keys) {
             auto [key, rows] = self.unite(keys);
             return std::tuple(key, rows);
           }))
      .def("prune", released([](Manager& self, const Key& key, const Tensor& mask) {
             auto [kept, index] = self.prune(key, mask);
             return std::tuple(kept, index);
           }))
      .def("kernel_map", released([](Manager& self, const Key& fine, const Key& coarse,
                                     const KernelRegion& region, bool reversed) {
             return self.kernel_map(fine, coarse, region, reversed);
           }))
      .def("locate", released([](Manager& self, const Key& key, const Tensor& coords) {
             return self.locate(key, coords);
           }));
}

}  // namespace

void bind_coordinates(py::module_& module) {
  bind_key(module);
  bind_region(module);
  bind_manager(module);
}

}  // namespace voxops::bindings
