#include "convolution/direct.h"
#include "convolution/output.cuh"
#include "convolution/partials.h"
#include "support/launch.cuh"
#include "support/neighbors.cuh"

namespace voxops::cuda {
namespace {

/// A thread computes kLanes channels of a row. More than one means that each is a group.
template <class T, int kLanes>
__global__ void direct_product(const __grid_constant__ GatherProduct product, bool in_packs) {
  using Values = Pack<T, kLanes>;
  const int packs = product.output.channels / kLanes;
  for_each_item(int64_t{product.rows} * packs, [&](int64_t item) {
    // Neighbouring threads write neighbouring addresses.
    const bool along_row = product.output.plane == 1;
    const int64_t slow = item / (along_row ? packs : product.rows);
    const int fast = item - slow * (along_row ? packs : product.rows);
    const int place = along_row ? slow : fast;
    const int channel = (along_row ? fast : slow) * kLanes;
    const int row = product.row_at(place);
    if (row < 0) {
      return;
    }
    const int64_t start = product.output.start_of(row) + int64_t{channel} * product.output.plane;
    Pack<Real<T>, kLanes> sums{};
    const Weight& weight = product.weight;
    const int group = kLanes > 1 ? channel : channel / weight.outputs;
    const T* source =
        static_cast<const T*>(product.features.data) + group * product.features.group_pitch;
    const T* factors = static_cast<const T*>(weight.data) + group * weight.group_step +
                       (channel - group * weight.outputs) * weight.output_step;
    for (int input = 0; input < weight.inputs; ++input, factors += weight.input_step) {
      for_each_neighbor(product.table + int64_t{row} * weight.volume, weight.volume,
                        product.features.count, reinterpret_cast<const Values*>(source + input),
                        product.features.pitch() / kLanes,
                        [&](int offset, int /*row*/, const Values& values) {
#pragma unroll
                          for (int lane = 0; lane < kLanes; ++lane) {
                            const Real<T> factor =
                                factors[offset * weight.offset_step + lane * weight.group_step];
                            sums.lane[lane] += Real<T>(values.lane[lane]) * factor;
                          }
                        });
    }
    if (const T* bias = static_cast<const T*>(product.output.bias); bias != nullptr) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums.lane[lane] += Real<T>(bias[channel + lane]);
      }
    }
    store_outputs<T>(product.output, start, sums, kLanes, in_packs);
  });
}

constexpr int kBlockWarps = kBlockThreads / kWarpSize;

/// A block takes 32 entries of the weight over one share. Its warps take turns at the pairs.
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
  launch_zero_unlisted(context, product);
  const bool is_channelwise = product.weight.inputs == 1 && product.weight.outputs == 1;
  const int channels = product.output.channels;
  with_float(product.type, [&]<class T>(T) {
    with_lanes<T>(is_channelwise ? channels : 1, {product.features.data},
                  [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                    launch<direct_product<T, kLanes>>(
                        context, "direct_product", int64_t{product.rows} * (channels / kLanes),
                        product, moves_in_packs<T>(product.output, channels));
                  });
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
