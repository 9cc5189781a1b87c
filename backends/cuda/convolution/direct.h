#pragma once

// The kernels of Path::direct, for channelwise convolution and other groups too narrow for a tile.

#include "convolution/arguments.h"

namespace voxops::cuda {

/// The neighbours must be a table. masked/direct.cu has the kernels for a window.
void launch_direct_product(Context& context, const GatherProduct& product);
void launch_direct_weight_gradient(Context& context, WeightGradient gradient);

}  // namespace voxops::cuda
