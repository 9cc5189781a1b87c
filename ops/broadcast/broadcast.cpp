#include "voxops/ops/broadcast/broadcast.h"

#include "voxops/ops/common/tracing.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops {

using at::Tensor;

Tensor broadcast(CoordinateManager& manager, const CoordinateMapKey& key,
                 const CoordinateMapKey& origin, const Tensor& summary) {
  manager.check_features("broadcast", "summary", origin, summary);
  TORCH_CHECK(origin.tensor_stride[0] == 0,
              "broadcast: summary must lie on an origin map, as global pooling gives, got ",
              origin);
  const CoordinateManager::Origin own = manager.origin(key);
  if (own.key == origin) {
    return detail::spread(summary, own.samples);
  }
  const Tensor found =
      manager.neighbors(origin, own.samples.coords(), KernelRegion::cube({1})).select(1, 0);
  const Tensor rows =
      detail::require(found, found.ge(0), "broadcast: summary must have a row for every sample");
  return detail::spread(summary.index_select(0, rows), own.samples);
}

}  // namespace voxops
