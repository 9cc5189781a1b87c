#include "convolution/direct.cuh"
#include "convolution/direct.h"
#include "convolution/partials.h"
#include "support/launch.cuh"
#include "support/neighbors.cuh"

namespace voxops::cuda {
namespace {

/// A thread computes one pack of one output row.
template <class T, bool kInPacks>
__global__ void direct_product(const __grid_constant__ GatherProduct product,
                               const __grid_constant__ DirectWeight weight) {
  using Sums = DirectSums<T, kInPacks>;
  const int packs = Sums::packs_of(product.output);
  const int volume = product.weight.volume;
  const auto pitch = static_cast<uint32_t>(product.features.pitch());
  for_each_item(int64_t{product.rows} * packs, [&](int64_t item) {
    const int64_t row = item / packs;
    Sums sums(weight, product.output, item - row * packs);
    const TableRow neighbors{.entries = product.neighbors.table() + row * volume,
                             .volume = volume,
                             .sources = static_cast<unsigned>(product.features.count),
                             .threads = packs};
    for (int input = 0; input < (kInPacks ? 1 : weight.inputs); ++input) {
      const T* features = static_cast<const T*>(product.features.data) + input;
      neighbors.for_each_neighbor([&](int offset, uint32_t source) {
        sums.add(offset, input, sums.load(features + uint64_t{source} * pitch));
      });
    }
    sums.add_bias();
    sums.store(row);
  });
}

constexpr int kBlockWarps = kBlockThreads / kWarpSize;

/// A block sums 32 entries of the weight's gradient over one share of the pairs. Its warps take
/// turns at the pairs, and their sums are added in order.
template <class T>
__global__ void direct_weight_gradient(WeightGradient gradient, Partials partials) {
  __shared__ Real<T> of_warp[kBlockWarps][kWarpSize];
  const GroupedRows& features = gradient.features;
  const GroupedRows& grad = gradient.grad;
  const int64_t entry = int64_t{blockIdx.x} * kWarpSize + lane_id();
  const int column = entry % partials.columns;
  const bool exists = column < grad.pitch();
  const T* left = static_cast<const T*>(features.data) +
                  column / grad.channels * features.group_pitch + entry / partials.columns;
  const T* right = static_cast<const T*>(grad.data) + column;
  gradient.pairs.for_each_of_share(blockIdx.y, [&](const PairList::Segment& segment) {
    Real<T> sum = 0;
#pragma unroll 8
    for (int64_t i = segment.begin + warp_id(); i < segment.end; i += kBlockWarps) {
      const auto [source, target] = gradient.pairs.pairs[i];
      const bool present = exists && static_cast<unsigned>(source) < features.count &&
                           static_cast<unsigned>(target) < grad.count;
      sum += (present ? Real<T>(left[source * features.pitch()]) : 0) *
             (present ? Real<T>(right[target * grad.pitch()]) : 0);
    }
    of_warp[warp_id()][lane_id()] = sum;
    __syncthreads();
    if (warp_id() == 0) {
      for (int warp = 1; warp < kBlockWarps; ++warp) {
        sum += of_warp[warp][lane_id()];
      }
      static_cast<Real<T>*>(partials.data)[segment.number * partials.size() + entry] = sum;
    }
    __syncthreads();
  });
}

}  // namespace

void launch_direct_product(Context& context, const GatherProduct& product) {
  const DirectWeight weight = direct_weight(context, product.type, product.weight);
  with_direct_sums(product.type, product.weight, product.features.data, product.output,
                   [&]<class T, bool kInPacks>(T, std::bool_constant<kInPacks>) {
                     const int64_t packs = DirectSums<T, kInPacks>::packs_of(product.output);
                     launch<direct_product<T, kInPacks>>(context, "direct_product",
                                                         product.rows * packs, product, weight);
                   });
}

void launch_direct_weight_gradient(Context& context, WeightGradient gradient) {
  const int blocks_across = ceil_div<int>(gradient.grad.pitch(), kWarpSize);
  Partials partials{.data = nullptr,
                    .rows = gradient.features.channels,
                    .groups = 1,
                    .columns = blocks_across * kWarpSize};
  const int64_t blocks = int64_t{blocks_across} * partials.rows;
  share_out(context, 8 * processor_count(context), blocks, gradient, partials);
  with_float(gradient.type, [&]<class T>(T) {
    launch_blocks<direct_weight_gradient<T>>(context, "direct_weight_gradient",
                                             {.blocks = blocks, .layers = gradient.pairs.shares},
                                             gradient, partials);
  });
  launch_sum_partials(context, gradient, partials);
}

}  // namespace voxops::cuda
