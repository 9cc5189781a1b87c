// A CUDA graph must hold the settings of the kernels that it captured, and not their address.

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <numeric>

#include "support.h"
#include "voxops/ops/coordinates/coordinates_impl.h"

namespace voxops::test {
namespace {

TEST(CudaGraph, KeepsTheOffsetsOfANeighborSearch) {
  const c10::cuda::CUDAStreamGuard on_side_stream(c10::cuda::getStreamFromPool());
  const at::Tensor coords = make({0, 2, 0, 999}, at::kInt, 2);
  for (const int volume : {3, 1000}) {  // The offsets of the second take several launches.
    std::vector<int32_t> offsets(volume);
    std::iota(offsets.begin(), offsets.end(), 0);
    const at::Tensor query = make({0, -7}, at::kInt, 2);

    at::cuda::CUDAGraph graph;
    graph.capture_begin();
    const at::Tensor neighbors =
        neighbor_search_impl(coords, search_plan_impl(coords), query, offsets);
    graph.capture_end();
    std::ranges::fill(offsets, 0);
    query.zero_();
    graph.replay();

    Ints expected(1000, -1);
    expected[2] = 0;
    expected[999] = 1;
    expected.resize(volume);
    EXPECT_EQ(ints(neighbors), expected);
  }
}

}  // namespace
}  // namespace voxops::test
