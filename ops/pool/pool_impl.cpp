#include "voxops/ops/pool/pool_impl.h"

namespace voxops {

VOXOPS_DEFINE_IMPL(pool_forward_impl);
VOXOPS_DEFINE_IMPL(pool_backward_impl);

}  // namespace voxops
