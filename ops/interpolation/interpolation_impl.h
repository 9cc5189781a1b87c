#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment. Features
// follow scatter_impl.h.

#include <ATen/core/Tensor.h>

#include "voxops/registry/device_table.h"

namespace voxops {

/// [M, C]: row m adds weights[e] * features[sources[e]] for e from offsets[m] up to, not including,
/// offsets[m + 1]. `sources` [E] and the ascending `offsets` [M + 1] are int32, and a source out of
/// range is a gap. `weights` [E] has the dtype that the features accumulate in. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& sources,
                                         const at::Tensor& weights, const at::Tensor& offsets)>
    weighted_sum_impl;

}  // namespace voxops
