#include "convolution/output.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

__global__ void zero_unlisted(const int32_t* last_listed, char* output, int64_t bytes) {
  let_next_kernel_overlap();
  if (*last_listed < 0) {
    for_each_item(bytes / 16, [&](int64_t i) { reinterpret_cast<uint4*>(output)[i] = {}; });
    for_each_item(bytes % 16, [&](int64_t i) { output[bytes - 1 - i] = 0; });
  }
}

}  // namespace

void launch_zero_unlisted(Context& context, const GatherProduct& product) {
  if (!product.is_masked()) {
    return;
  }
  // One block on each processor. Asking for shared memory leaves that to the next kernel, and the
  // registers leave room for only one of its large tiles. That spreads the active tiles, which come
  // first: left alone, the GPU pairs some up while other processors idle.
  const Grid grid{.blocks = processor_count(context), .threads = 256, .most_shared_bytes = 1};
  launch_blocks<zero_unlisted>(
      context, "zero_unlisted", grid, product.order + product.rows - 1,
      static_cast<char*>(product.output.data),
      int64_t{product.rows} * product.output.channels * size_of(product.type));
}

}  // namespace voxops::cuda
