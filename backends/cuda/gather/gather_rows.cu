#include "gather/gather.h"
#include "support/accumulator.cuh"
#include "support/divisor.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// Rows of odd widths move one value at a time. A thread then needs several loads in flight to keep
/// the memory busy.
constexpr int kGatherLoadsInFlight = 4;

/// Channels-last features as packs of channels.
template <class Values>
struct PackedPoints {
  GatherView view;
  Divisor results_per_sample;
  int64_t packs;  ///< per row
  const Values* features;

  PackedPoints(const GatherArguments& arguments, int lanes)
      : view(arguments.view),
        results_per_sample(view.results),
        packs(view.channels / lanes),
        features(static_cast<const Values*>(arguments.features)) {}

  /// A pack of the output is an item.
  constexpr int64_t items() const { return packs * view.samples * view.results; }

  /// A pack of a point in the sample of `result`, or zeros for the point -1.
  __device__ Values load(int result, int point, int64_t pack) const {
    const int row = results_per_sample.divide(result) * view.points + point;
    return point >= 0 ? features[row * packs + pack] : Values{};
  }
};

/// A gather without weights, in which a thread copies a few packs. With odd widths it is bound by
/// its arithmetic, so only the block's first item is found with 64 bits.
template <class Values>
__global__ void copy_gathered_rows(PackedPoints<Values> source, Divisor packs_per_row,
                                   Values* output) {
  constexpr int kItemsPerBlock = kGatherLoadsInFlight * kBlockThreads;
  const int64_t first_item = int64_t{blockIdx.x} * kItemsPerBlock;
  const auto items = static_cast<int>(min(source.items() - first_item, int64_t{kItemsPerBlock}));
  const auto first_result = static_cast<int>(first_item / source.packs);
  const auto first_pack = static_cast<int>(first_item - first_result * source.packs);
  const auto item_at = [](int step) {
    return step * kBlockThreads + static_cast<int>(threadIdx.x);
  };
  int results[kGatherLoadsInFlight];
  int packs[kGatherLoadsInFlight];
  int points[kGatherLoadsInFlight];
  Values loaded[kGatherLoadsInFlight];
#pragma unroll
  for (int step = 0; step < kGatherLoadsInFlight; ++step) {
    const int pack = first_pack + min(item_at(step), items - 1);
    const int later_results = packs_per_row.divide(pack);
    results[step] = first_result + later_results;
    packs[step] = pack - later_results * static_cast<int>(source.packs);
  }
  source.view.points_of(results, points);
#pragma unroll
  for (int step = 0; step < kGatherLoadsInFlight; ++step) {
    loaded[step] = source.load(results[step], points[step], packs[step]);
  }
#pragma unroll
  for (int step = 0; step < kGatherLoadsInFlight; ++step) {
    if (item_at(step) < items) {
      output[first_item + item_at(step)] = loaded[step];
    }
  }
}

/// A gather with weights, in which a thread sums the terms of one pack of one result.
template <class T, int kLanes>
__global__ void blend_gathered_rows(PackedPoints<Pack<T, kLanes>> source, const Real<T>* weights,
                                    Pack<T, kLanes>* output) {
  const int terms = source.view.terms;
  for_each_item(source.items(), [&](int64_t item) {
    const auto result = static_cast<int>(item / source.packs);
    const int64_t pack = item - result * source.packs;
    Accumulator<Real<T>, /*kMax=*/false, kLanes> sum;
    for (int first = 0; first < terms; first += kGatherLoadsInFlight) {
      int uses[kGatherLoadsInFlight];
      int points[kGatherLoadsInFlight];
      Real<T> factors[kGatherLoadsInFlight];
      Pack<T, kLanes> loaded[kGatherLoadsInFlight];
#pragma unroll
      for (int step = 0; step < kGatherLoadsInFlight; ++step) {
        uses[step] = result * terms + min(first + step, terms - 1);
        factors[step] = weights[uses[step]];
      }
      source.view.points_of(uses, points);
#pragma unroll
      for (int step = 0; step < kGatherLoadsInFlight; ++step) {
        points[step] = first + step < terms ? points[step] : -1;
        loaded[step] = source.load(result, points[step], pack);
      }
#pragma unroll
      for (int step = 0; step < kGatherLoadsInFlight; ++step) {
        sum.add_scaled(points[step] >= 0 ? factors[step] : 0, loaded[step]);
      }
    }
    output[item] = sum.template result<T>(/*divisor=*/1);
  });
}

template <class Bits, int kLanes>
void copy_rows_of(const Context& context, const GatherArguments& arguments) {
  using Values = Pack<Bits, kLanes>;
  const PackedPoints<Values> source(arguments, kLanes);
  const int64_t blocks = ceil_div(source.items(), kGatherLoadsInFlight * kBlockThreads);
  launch_blocks<copy_gathered_rows<Values>>(context, "copy_gathered_rows", {.blocks = blocks},
                                            source, Divisor(static_cast<int>(source.packs)),
                                            static_cast<Values*>(arguments.output));
}

template <class T, int kLanes>
void blend_rows_of(const Context& context, const GatherArguments& arguments) {
  const PackedPoints<Pack<T, kLanes>> source(arguments, kLanes);
  launch<blend_gathered_rows<T, kLanes>>(context, "blend_gathered_rows", source.items(), source,
                                         static_cast<const Real<T>*>(arguments.weights),
                                         static_cast<Pack<T, kLanes>*>(arguments.output));
}

}  // namespace

void launch_gather_rows(const Context& context, const GatherArguments& arguments) {
  const int64_t channels = arguments.view.channels;
  if (arguments.weights == nullptr) {
    with_bits(arguments.type, [&]<class Bits>(Bits) {
      with_lanes<Bits>(channels, {arguments.features, arguments.output}, [&]<class Lanes>(Lanes) {
        copy_rows_of<Bits, Lanes::value>(context, arguments);
      });
    });
  } else {
    with_float(arguments.type, [&]<class T>(T) {
      with_lanes<T>(channels, {arguments.features, arguments.output}, [&]<class Lanes>(Lanes) {
        blend_rows_of<T, Lanes::value>(context, arguments);
      });
    });
  }
}

}  // namespace voxops::cuda
