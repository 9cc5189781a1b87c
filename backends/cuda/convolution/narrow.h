#pragma once

#include "convolution/arguments.h"

namespace voxops::cuda {

/// Whether launch_narrow_product() takes this product: one on the mma path, through a table, in
/// half precision, and with one group of at most 32 channels in and out. The number of rows plays
/// no part, so that a row's sum is made in the same way in any batch.
bool is_narrow(const GatherProduct& product);

/// The product has at least one row, and its features are in_whole_chunks().
void launch_narrow_product(Context& context, const GatherProduct& product);

/// The weight as that kernel reads it. The stream's next kernel may overlap the packing.
const void* pack_narrow_weight(Context& context, const Weight& weight,
                               const AllocateBytes& allocate);

}  // namespace voxops::cuda
