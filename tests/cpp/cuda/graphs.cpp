// A CUDA graph must hold the settings of the kernels that it captured, and not their address.

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <numeric>

#include "support.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/dense/dense_impl.h"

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

TEST(CudaGraph, KeepsTheGridOfADenseTensor) {
  const c10::cuda::CUDAStreamGuard on_side_stream(c10::cuda::getStreamFromPool());
  const at::Tensor features = make({1, 2, 3, 4}, at::kHalf, 2);
  for (const int cells : {8, 1000}) {  // The second grid is too empty for a map of its cells.
    DenseGrid grid{
        .low = {0, 0}, .step = {1, 1}, .size = {1, cells}, .columns = 2, .channels_first = true};
    const at::Tensor coords = make({0, 1, 0, 2}, at::kInt, 2);
    const at::Tensor moved = make({0, 5, 0, -1}, at::kInt, 2);

    at::cuda::CUDAGraph graph;
    graph.capture_begin();
    const at::Tensor dense = to_dense_impl(features, coords, grid);
    const at::Tensor rows = from_dense_impl(dense, coords, grid);
    graph.capture_end();
    grid.low[1] = 3;
    graph.replay();
    coords.copy_(moved);
    graph.replay();

    Reals expected(2 * cells, 0);
    expected[5] = 1;
    expected[cells + 5] = 2;
    EXPECT_EQ(reals(dense), expected);
    EXPECT_EQ(reals(rows), (Reals{1, 2, 0, 0}));
  }
}

}  // namespace
}  // namespace voxops::test
