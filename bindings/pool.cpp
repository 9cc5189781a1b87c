#include "voxops/ops/pool/pool.h"
#include "bindings.h"
#include "without_gil.h"

namespace voxops::bindings {
namespace {

std::tuple<at::Tensor, CoordinateMapKey, at::Tensor> pool_either_way(
    CoordinateManager& manager, const CoordinateMapKey& key, const at::Tensor& features,
    const KernelRegion& region, Axes stride, bool transposed, bool expand_coordinates,
    const std::optional<CoordinateMapKey>& target, const std::string& reduce, bool with_counts) {
  const PoolOptions options{.region = region,
                            .stride = std::move(stride),
                            .reduce = reduce,
                            .target = target,
                            .expand_coordinates = expand_coordinates,
                            .with_counts = with_counts};
  const Pooled pooled = (transposed ? pool_transpose : pool)(manager, key, features, options);
  return {pooled.features, pooled.key, pooled.counts};
}

}  // namespace

void bind_pool(pybind11::module_& module) {
  module.def("pool", without_gil(&pool_either_way));
  module.def("global_pool", without_gil([](CoordinateManager& manager, const CoordinateMapKey& key,
                                           const at::Tensor& features, const std::string& reduce) {
               const Pooled pooled = global_pool(manager, key, features, reduce);
               return std::tuple(pooled.features, pooled.key);
             }));
}

}  // namespace voxops::bindings
