#pragma once

#include <cstdint>
#include <span>

#include "support/context.h"

namespace voxops::cuda {

/// Returns a copy of the host's `values` in scratch memory, ready for later work on the stream.
///
/// The values travel as the parameters of a kernel, which a CUDA graph stores when it captures the
/// launch. Of a cudaMemcpyAsync() it would store only the address, and read that at each replay.
const int32_t* upload(Context& context, std::span<const int32_t> values);

}  // namespace voxops::cuda
