#include "voxops/ops/normalization/instance_norm.h"

#include "voxops/ops/common/precision.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops {

using at::Tensor;

Tensor instance_norm(CoordinateManager& manager, const CoordinateMapKey& key,
                     const Tensor& features, double eps) {
  manager.check_features("instance_norm", "features", key, features);
  const Grouping samples = manager.origin(key).samples;
  const Tensor wide = widened(features);
  const Tensor centred = wide.sub(detail::spread(dynamic_scatter(wide, samples, "mean"), samples));
  const Tensor scale = dynamic_scatter(centred.mul(centred), samples, "mean").add(eps).rsqrt();
  return centred.mul(detail::spread(scale, samples)).to(features.scalar_type());
}

}  // namespace voxops
