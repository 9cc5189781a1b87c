#include "bindings.h"
#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/tracing.h"
#include "voxops/ops/coordinates/manager.h"
#include "voxops/ops/coordinates/map_records.h"
#include "without_gil.h"

namespace voxops::bindings {
namespace {

namespace py = pybind11;
using at::Tensor;
using Key = CoordinateMapKey;
using Manager = CoordinateManager;
/// A Manager::Record as Python sees it: tensor stride, id, coordinates, source and root.
using Record = std::tuple<Axes, std::string, std::optional<Tensor>, int64_t, int64_t>;

detail::Records from_tuples(const std::vector<Record>& tuples) {
  detail::Records records;
  for (const auto& [stride, id, coords, source, root] : tuples) {
    records.push_back({{stride, id}, coords.value_or(Tensor()), source, root});
  }
  return records;
}

/// The coordinates are the cached ones, so that a pickle holds each map once.
std::vector<Record> as_tuples(const detail::Records& records) {
  std::vector<Record> tuples;
  for (const auto& [key, coords, source, root] : records) {
    tuples.emplace_back(key.tensor_stride, key.id, coords, source, root);
  }
  return tuples;
}

void bind_key(py::module_& module) {
  py::class_<Key>(module, "MapKey")
      .def(py::init<Axes, std::string>())
      .def_readonly("tensor_stride", &Key::tensor_stride)
      .def_readonly("id", &Key::id)
      .def_property_readonly("is_issued", [](const Key& key) { return key.issuer != 0; })
      .def("held_records",
           without_gil([](const Key& key) { return as_tuples(detail::held_records(key)); }));
}

void bind_region(py::module_& module) {
  py::class_<KernelRegion>(module, "Region")
      .def_static("cube", without_gil(&KernelRegion::cube))
      .def_static("cross", without_gil(&KernelRegion::cross))
      .def_static("custom", without_gil(&KernelRegion::custom))
      .def("volume",
           without_gil([](const KernelRegion& self, int64_t d) { return self.volume(d); }))
      .def("offsets", without_gil([](const KernelRegion& self, const Axes& spacing) {
             return self.offsets(spacing);
           }))
      .def("tiles", without_gil([](const KernelRegion& self, const Axes& stride) {
             return self.tiles(stride);
           }));
  module.def("per_axis", without_gil([](const std::string& name, const Axes& values, int64_t d) {
               return per_axis(name.c_str(), values, d);
             }));
}

void bind_cached(py::module_& module) {
  py::class_<detail::CachedTensors>(module, "Cached")
      .def(py::init([](const Tensor& tensor) { return detail::CachedTensors({tensor}); }))
      .def("read", without_gil([](const detail::CachedTensors& self) { return self.read()[0]; }));
}

void bind_tensor_queries(py::module_& module) {
  module.def("is_real", &detail::is_real);
  module.def("is_capturing", without_gil(&detail::is_capturing));
  module.def("has_float64",
             without_gil([](const Tensor& like) { return detail::has_float64(like.device()); }));
}

std::unique_ptr<Manager> restore(int64_t dimension, const std::vector<Record>& saved) {
  return std::make_unique<Manager>(dimension, from_tuples(saved));
}

/// resolve(), for a key that was saved with the maps that it held.
Key adopt(Manager& manager, const Key& name, const std::vector<Record>& held) {
  // Nothing else holds the restored maps until resolve() has issued a key.
  const auto maps =
      detail::restore(manager.store(), manager.dimension(), from_tuples(held), /*keep=*/false);
  return manager.resolve(name);
}

void bind_manager(py::module_& module) {
  py::class_<Manager>(module, "Manager")
      .def_static("restore", without_gil(&restore))
      .def("records", without_gil([](Manager& self) { return as_tuples(self.records()); }))
      .def("kept_records",
           without_gil([](Manager& self) { return as_tuples(detail::kept_records(self.store())); }))
      .def("living_keys", without_gil([](Manager& self) {
             std::vector<Key> keys;
             std::ranges::transform(self.records(), std::back_inserter(keys),
                                    &Manager::Record::key);
             return keys;
           }))
      .def("adopt", without_gil(&adopt))
      .def("coordinates",
           without_gil([](Manager& self, const Key& key) { return self.coordinates(key); }))
      .def("insert", without_gil([](Manager& self, const Tensor& coords, const Axes& stride,
                                    const std::string& id) {
             auto [key, index, inverse] = self.insert(coords, stride, id);
             return std::tuple(key, index, inverse);
           }))
      .def("insert_temporary", without_gil([](Manager& self, const Tensor& coords,
                                              const Axes& stride, const std::string& id) {
             auto [key, index, inverse] = self.insert_temporary(coords, stride, id);
             return std::tuple(key, index, inverse);
           }))
      .def("insert_target", without_gil([](Manager& self, const Key& input, const Tensor& coords,
                                           const Axes& stride) {
             return self.insert_target(input, coords, stride);
           }))
      .def("stride",
           without_gil([](Manager& self, const Key& key, const Axes& stride,
                          const std::string& id) { return self.stride(key, stride, id); }))
      .def("scaled_stride",
           without_gil([](Manager& self, const Key& key, const Axes& stride, bool transposed) {
             return transposed ? self.finer_stride(key, stride) : self.coarser_stride(key, stride);
           }))
      .def("expand", without_gil([](Manager& self, const Key& key, const KernelRegion& region,
                                    const Axes& stride, bool transposed) {
             return self.expand(key, region, stride, transposed);
           }))
      .def(
          "expand_within", without_gil([](Manager& self, const Key& key, const KernelRegion& region,
                                          const Axes& stride, bool transposed, const Axes& extent) {
            return self.expand_with(key, region, {stride, transposed, extent, /*with_table=*/true});
          }))
      .def("detach", without_gil([](Manager& self, const Key& key) { return self.detach(key); }))
      .def("bounds", without_gil([](Manager& self, const Key& key) {
             auto [low, end, is_on_grid] = self.bounds(key);
             return std::tuple(low, end, is_on_grid);
           }))
      .def("is_clipped_to", without_gil([](Manager& self, const Key& key, const Axes& extent) {
             return self.is_clipped_to(key, extent);
           }))
      .def("is_within", without_gil([](Manager& self, const Key& key, const Axes& extent) {
             return self.is_within(key, extent);
           }))
      .def("origin", without_gil([](Manager& self, const std::optional<Key>& key) {
             return key ? self.origin(*key).key : self.origin();
           }))
      .def("origin_of",
           without_gil([](Manager& self, const Tensor& coords) { return self.origin_of(coords); }))
      .def("unite", without_gil([](Manager& self, const std::vector<Key>& keys) {
             auto [key, rows] = self.unite(keys);
             return std::tuple(key, rows);
           }))
      .def("prune", without_gil([](Manager& self, const Key& key, const Tensor& mask) {
             auto [kept, index] = self.prune(key, mask);
             return std::tuple(kept, index);
           }))
      .def("kernel_map", without_gil([](Manager& self, const Key& fine, const Key& coarse,
                                        const KernelRegion& region, bool reversed) {
             return self.kernel_map(fine, coarse, region, reversed);
           }))
      .def("locate", without_gil([](Manager& self, const Key& key, const Tensor& coords) {
             return self.locate(key, coords);
           }));
}

}  // namespace

void bind_coordinates(py::module_& module) {
  bind_key(module);
  bind_region(module);
  bind_cached(module);
  bind_tensor_queries(module);
  bind_manager(module);
}

}  // namespace voxops::bindings
