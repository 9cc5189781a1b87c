#pragma once

#include "convolution/arguments.h"

namespace voxops::cuda {

/// Whether persistent_product takes the product, as far as its type, path and weight tell. Its
/// output must also move in packs.
bool suits_persistent(const GatherProduct& product);

void launch_persistent_product(Context& context, const GatherProduct& product);

void pack_persistent_weight(Context& context, const GatherProduct& product,
                            const AllocateBytes& allocate);

}  // namespace voxops::cuda
