#include "convolution/output.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// Zeroes the whole output, unless the last entry of the order shows that every row is listed.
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
  // gather_product starts while this kernel runs, and the grid is shaped for its sake:
  // - A multiprocessor cannot change its share of shared memory while it holds a block, so this
  //   kernel, which uses none, asks for the share that gather_product needs.
  // - One block of this size on each multiprocessor leaves registers for only one large tile. The
  //   active tiles, which come first, then spread over all multiprocessors. Otherwise the GPU puts
  //   two on some while others idle.
  const Grid grid{
      .blocks = processor_count(context), .threads = 256, .prefers_shared_memory = true};
  launch_blocks<zero_unlisted>(
      context, "zero_unlisted", grid, product.order + product.rows - 1,
      static_cast<char*>(product.output.data),
      int64_t{product.rows} * product.output.channels * size_of(product.type));
}

}  // namespace voxops::cuda
