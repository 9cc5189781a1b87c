#include <array>

#include "convolution/dealt_steps.cuh"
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
  for_each_item(int64_t{product.live_rows()} * packs, [&](int64_t item) {
    const int64_t row = item / packs;
    Sums sums(weight, product.output, item - row * packs);
    const TableRow neighbors{.entries = product.neighbors.table() + row * volume,
                             .volume = volume,
                             .sources = static_cast<unsigned>(product.features.count),
                             .threads = packs};
    for (int input = 0; input < (kInPacks ? 1 : weight.inputs); ++input) {
      const T* features = static_cast<const T*>(product.features.data) + input;
      const auto load = [&](uint32_t source) {
        return sums.load(features + uint64_t{source} * pitch);
      };
      const auto use = [&](int offset, const auto& values) { sums.add(offset, input, values); };
      neighbors.for_each_loaded<kInPacks ? 4 : 1>(load, use);
    }
    sums.add_bias();
    sums.apply_norm();
    sums.store(row);
  });
}

// A block sums a strip of entries of the weight's gradient over one share of the pairs. Its threads
// form lines that each cover the strip. The lines take turns at the pairs, and their sums are then
// added in order.

constexpr int kStripEntries = 32;
constexpr int kLines = 8;
constexpr int kBlocksPerProcessor = 8;

/// A thread's entries of the weight's gradient. It can have several only if the weight is
/// channelwise, where neighbouring entries have their factors side by side.
template <class T, int kEntries>
class DirectGradient {
 public:
  static constexpr int kLanes = kEntries;
  using Sums = Pack<Real<T>, kLanes>;
  static constexpr int kLineThreads = kStripEntries / kLanes;
  static constexpr int kThreads = kLines * kLineThreads;
  /// The blocks that are to share a multiprocessor, which leaves a thread at least 64 registers.
  static constexpr int kBlocks = std::min(kBlocksPerProcessor, 1024 / kThreads);

  static constexpr int kBatch = kLanes == 1 ? 4 : 8;  ///< a thread's pairs in a step
  using Steps = DealtSteps<kBatch * kLines>;

  __device__ DirectGradient(const WeightGradient& gradient, int input, int column)
      : gradient_(gradient),
        features_(in_registers(static_cast<const T*>(gradient.features.data) +
                               column / gradient.grad.channels * gradient.features.group_pitch +
                               input)),
        grad_(in_registers(static_cast<const T*>(gradient.grad.data) + column)) {}

  /// Sums the pairs `line`, `line` + kLines and so on of each step. The rows that a pair names can
  /// be loaded only after the pair, so each batch of pairs is loaded one step ahead.
  __device__ Sums sum(Steps steps, int line) const {
    Sums sums{};
    int remaining = steps.remaining();
    for (Batch pairs = next_pairs(steps, line); remaining > 0; --remaining) {
      Factors factors[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        factors[i] = factors_of(pairs[i]);
      }
      pairs = next_pairs(steps, line);
#pragma unroll
      for (const auto& [features, grad] : factors) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          sums.lane[lane] += Real<T>(features.lane[lane]) * Real<T>(grad.lane[lane]);
        }
      }
    }
    return sums;
  }

 private:
  using Batch = std::array<Pair, kBatch>;
  using Values = Pack<T, kLanes>;

  struct Factors {
    Values features;
    Values grad;
  };

  /// This line's pairs of the next step, with gaps in place of those of other offsets.
  __device__ Batch next_pairs(Steps& steps, int line) const {
    const int64_t first = steps.next() + line;
    Batch batch;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t place = first + i * kLines;
      batch[i] =
          steps.holds(place) ? gradient_.pairs.pairs[place] : Pair{.source = -1, .target = -1};
    }
    return batch;
  }

  /// The factors are zeros if either row is out of range.
  __device__ Factors factors_of(Pair pair) const {
    const auto source = static_cast<uint32_t>(pair.source);
    const auto target = static_cast<uint32_t>(pair.target);
    Factors factors{};
    if (source < gradient_.features.count && target < gradient_.grad.count) {
      factors = {.features = load(features_, source, gradient_.features.pitch()),
                 .grad = load(grad_, target, gradient_.grad.pitch())};
    }
    return factors;
  }

  __device__ static Values load(const T* first_row, uint32_t row, uint32_t pitch) {
    return *reinterpret_cast<const Values*>(first_row + uint64_t{row} * pitch);
  }

  const WeightGradient& gradient_;
  const T* features_;
  const T* grad_;
};

template <class Worker>
__global__ __launch_bounds__(Worker::kThreads, Worker::kBlocks) void direct_weight_gradient(
    const __grid_constant__ WeightGradient gradient, Partials partials) {
  constexpr int kLanes = Worker::kLanes;
  __shared__ typename Worker::Sums of_line[kLines][Worker::kLineThreads];
  const int line = threadIdx.x / Worker::kLineThreads;
  const int place = threadIdx.x % Worker::kLineThreads;
  const int64_t entry = int64_t{blockIdx.x} * kStripEntries + place * kLanes;
  const int column = entry % partials.columns;
  const bool exists = column < gradient.grad.pitch();
  const Worker mine(gradient, entry / partials.columns, column);
  gradient.pairs.for_each_of_share(blockIdx.y, [&](const PairList::Segment& segment) {
    typename Worker::Sums sums{};
    if (exists) {
      sums = mine.sum({gradient.pairs, static_cast<int>(blockIdx.y), segment}, line);
    }
    of_line[line][place] = sums;
    __syncthreads();
    if (line == 0) {
      for (int other = 1; other < kLines; ++other) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          sums.lane[lane] += of_line[other][place].lane[lane];
        }
      }
      static_cast<typename Worker::Sums*>(
          partials.data)[(segment.number * partials.size() + entry) / kLanes] = sums;
    }
    __syncthreads();
  });
}

template <class Worker>
void launch_strips(const Context& context, int64_t blocks, const WeightGradient& gradient,
                   const Partials& partials) {
  const Grid grid{.blocks = blocks, .layers = gradient.pairs.shares, .threads = Worker::kThreads};
  launch_blocks<direct_weight_gradient<Worker>>(context, "direct_weight_gradient", grid, gradient,
                                                partials);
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
  const GroupedRows& features = gradient.features;
  const GroupedRows& grad = gradient.grad;
  const int strips = ceil_div<int>(grad.pitch(), kStripEntries);
  Partials partials{
      .data = nullptr, .rows = features.channels, .groups = 1, .columns = strips * kStripEntries};
  const int64_t blocks = int64_t{strips} * partials.rows;
  share_out(context, kBlocksPerProcessor * processor_count(context), blocks, gradient, partials);
  with_float(gradient.type, [&]<class T>(T) {
    const bool is_channelwise = features.channels == 1 && grad.channels == 1;
    if (is_channelwise && is_aligned<T>(grad.groups, {features.data, grad.data})) {
      launch_strips<DirectGradient<T, 16 / sizeof(Real<T>)>>(context, blocks, gradient, partials);
    } else {
      launch_strips<DirectGradient<T, 1>>(context, blocks, gradient, partials);
    }
  });
  launch_sum_partials(context, gradient, partials);
}

}  // namespace voxops::cuda
