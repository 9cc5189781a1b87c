#pragma once

#include <tuple>

#include "voxops/ops/coordinates/kernel_region.h"

namespace voxops::bindings {

/// Python's `Window`: the region, the stride, whether it is transposed, and whether it expands the
/// coordinates.
using WindowTuple = std::tuple<KernelRegion, Axes, bool, bool>;

}  // namespace voxops::bindings
