#include "scatter/scatter.h"

#include "support/accumulator.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

/// A thread reduces `kLanes` channels of a voxel, a window or a block of the ReductionTree.
template <class T, bool kMax, int kLanes>
struct GroupReducer {
  using Running = Accumulator<Real<T>, kMax, kLanes>;

  const Pack<T, kLanes>* features;
  int64_t packs;  ///< per row
  GroupingView groups;
  ReductionTree tree;
  Pack<Real<T>, kLanes>* partial_values;
  Pack<int32_t, kLanes>* partial_winners;
  bool mean;
  Pack<T, kLanes>* output;
  Pack<int32_t, kLanes>* winners;  ///< may be null

  template <int kBatch>
  __device__ void add_batch(Running& running, int64_t pack, int position) const {
    int rows[kBatch];
    Pack<T, kLanes> loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      rows[i] = groups.order[position + i];
      loaded[i] = features[(groups.is_point(rows[i]) ? rows[i] : 0) * packs + pack];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (groups.is_point(rows[i])) {
          running.add(lane, loaded[i].lane[lane], rows[i]);
        }
      }
    }
  }

  __device__ void add_points(Running& running, int64_t pack, int begin, int end) const {
    constexpr int kLoadsInFlight = 4;
#pragma unroll 1
    for (; begin + kLoadsInFlight <= end; begin += kLoadsInFlight) {
      add_batch<kLoadsInFlight>(running, pack, begin);
    }
#pragma unroll 1
    for (; begin < end; ++begin) {
      add_batch<1>(running, pack, begin);
    }
  }

  __device__ void add_partials(Running& running, int64_t pack, int begin, int end) const {
#pragma unroll 2
    for (int partial = begin; partial < end; ++partial) {
      const Pack<Real<T>, kLanes> values = partial_values[partial * packs + pack];
      const auto sources = kMax ? partial_winners[partial * packs + pack] : Pack<int32_t, kLanes>{};
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        running.add(lane, values.lane[lane], sources.lane[lane]);
      }
    }
  }

  __device__ void store_partial(const Running& running, int64_t pack, int partial) const {
    partial_values[partial * packs + pack] = running.values;
    if constexpr (kMax) {
      partial_winners[partial * packs + pack] = running.winners;
    }
  }
};

/// A thread block fills the partials of one block of the ReductionTree. Only a window or a block
/// that lies wholly inside one voxel is summed, and an ordinary scan has no voxel so crowded.
template <class Reducer>
__device__ void reduce_block(const Reducer& reducer, int block) {
  constexpr int kFan = ReductionTree::kWindowsPerBlock;
  const int64_t length = reducer.tree.window();
  const int first = block * kFan;
  const int windows = min(kFan, reducer.tree.windows() - first);
  for (int64_t item = threadIdx.x; item < windows * reducer.packs; item += blockDim.x) {
    const int window = first + item / reducer.packs;
    typename Reducer::Running running;
    if (reducer.groups.in_one_voxel(window * length, (window + 1) * length)) {
      reducer.add_points(running, item % reducer.packs, window * length, (window + 1) * length);
    }
    reducer.store_partial(running, item % reducer.packs, window);
  }
  __syncthreads();
  for (int64_t pack = threadIdx.x; windows == kFan && pack < reducer.packs; pack += blockDim.x) {
    typename Reducer::Running running;
    if (reducer.groups.in_one_voxel(first * length, (first + kFan) * length)) {
      reducer.add_partials(running, pack, first, first + kFan);
    }
    reducer.store_partial(running, pack, reducer.tree.partial_of_block(block));
  }
}

template <class T, bool kMax, int kLanes>
__device__ void reduce_each_voxel(const GroupReducer<T, kMax, kLanes>& reducer) {
  for_each_item(reducer.groups.voxels * reducer.packs, [&](int64_t item) {
    const auto voxel = static_cast<int>(item / reducer.packs);
    const int64_t pack = item - voxel * reducer.packs;
    const int begin = reducer.groups.start_of(voxel);
    const int end = reducer.groups.start_of(voxel + 1);
    Accumulator<Real<T>, kMax, kLanes> running;
    reducer.tree.cover(
        begin, end, [&](int from, int to) { reducer.add_points(running, pack, from, to); },
        [&](int from, int to) { reducer.add_partials(running, pack, from, to); });
    reducer.output[item] = running.template result<T>(reducer.mean ? end - begin : 1);
    if (kMax && reducer.winners != nullptr) {
      reducer.winners[item] = running.winners;
    }
  });
}

template <class Reducer>
__global__ void reduce_crowded_windows(Reducer reducer) {
  reduce_block(reducer, blockIdx.x);
}

template <class Reducer>
__global__ void reduce_voxels(Reducer reducer) {
  reduce_each_voxel(reducer);
}

/// reduce_crowded_windows and reduce_voxels in one launch, for so few voxels that a team is enough.
template <class Reducer>
VOXOPS_COOPERATIVE void reduce_few_voxels(Reducer reducer) {
  for (int block = blockIdx.x; block < reducer.tree.blocks(); block += gridDim.x) {
    reduce_block(reducer, block);
  }
  grid_barrier();
  reduce_each_voxel(reducer);
}

template <class T, bool kMax, int kLanes>
void reduce_groups(Context& context, const ReduceArguments& arguments) {
  using Reducer = GroupReducer<T, kMax, kLanes>;
  const ReductionTree tree(arguments.groups.points, arguments.channels, arguments.crowded);
  const int64_t packs = arguments.channels / kLanes;
  const int64_t partials = tree.partials() * packs;
  const auto [values, winners] =
      context.scratch<Pack<Real<T>, kLanes>, Pack<int32_t, kLanes>>(partials, kMax ? partials : 0);
  const Reducer reducer{.features = static_cast<const Pack<T, kLanes>*>(arguments.features),
                        .packs = packs,
                        .groups = arguments.groups,
                        .tree = tree,
                        .partial_values = values,
                        .partial_winners = winners,
                        .mean = arguments.reduce == MEAN,
                        .output = static_cast<Pack<T, kLanes>*>(arguments.output),
                        .winners = reinterpret_cast<Pack<int32_t, kLanes>*>(arguments.winners)};
  const int64_t items = arguments.groups.voxels * packs;
  if (tree.blocks() > 0 && arguments.groups.voxels <= tree.windows()) {
    const int64_t work = std::max(items, int64_t{tree.blocks()} * kItemsPerTeamBlock);
    launch_cooperative<reduce_few_voxels<Reducer>>(context, "reduce_few_voxels", work, reducer);
    return;
  }
  launch_blocks<reduce_crowded_windows<Reducer>>(context, "reduce_crowded_windows",
                                                 {.blocks = tree.blocks()}, reducer);
  launch<reduce_voxels<Reducer>>(context, "reduce_voxels", items, reducer);
}

template <class T, int kLanes>
__global__ void route_gradient(RouteArguments arguments) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = arguments.channels / kLanes;
  for_each_item(arguments.points * packs, [&](int64_t item) {
    const auto point = static_cast<int>(item / packs);
    const int voxel = arguments.point_to_voxel[point];
    Values values{};
    if (voxel >= 0 && voxel < arguments.voxels) {
      const int64_t source = item + (voxel - point) * packs;
      values = static_cast<const Values*>(arguments.grad)[source];
      if (arguments.winners != nullptr) {
        const auto winners =
            reinterpret_cast<const Pack<int32_t, kLanes>*>(arguments.winners)[source];
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          values.lane[lane] = winners.lane[lane] == point ? values.lane[lane] : T{};
        }
      } else if (arguments.offsets != nullptr) {
        const int count = arguments.offsets[voxel + 1] - arguments.offsets[voxel];
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          values.lane[lane] = static_cast<Real<T>>(values.lane[lane]) / count;
        }
      }
    }
    static_cast<Values*>(arguments.output)[item] = values;
  });
}

}  // namespace

void launch_reduce_groups(Context& context, const ReduceArguments& arguments) {
  with_float(arguments.type, [&]<class T>(T) {
    with_lanes<T>(arguments.channels, {arguments.features, arguments.output, arguments.winners},
                  [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                    if (arguments.reduce == MAX) {
                      reduce_groups<T, true, kLanes>(context, arguments);
                    } else {
                      reduce_groups<T, false, kLanes>(context, arguments);
                    }
                  });
  });
}

void launch_route_gradient(Context& context, const RouteArguments& arguments) {
  with_float(arguments.type, [&]<class T>(T) {
    with_lanes<T>(arguments.channels, {arguments.grad, arguments.output, arguments.winners},
                  [&]<int kLanes>(std::integral_constant<int, kLanes>) {
                    launch<route_gradient<T, kLanes>>(
                        context, "route_gradient", arguments.points * (arguments.channels / kLanes),
                        arguments);
                  });
  });
}

}  // namespace voxops::cuda
