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
  // Few threads, which leave the next kernel its registers. Asking for shared memory leaves it
  // that.
  const Grid grid{.blocks = processor_count(context), .threads = 128, .most_shared_bytes = 1};
  launch_blocks<zero_unlisted>(
      context, "zero_unlisted", grid, product.order + product.rows - 1,
      static_cast<char*>(product.output.data),
      int64_t{product.rows} * product.output.channels * size_of(product.type));
}

}  // namespace voxops::cuda
