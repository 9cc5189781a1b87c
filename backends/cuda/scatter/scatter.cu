#include "scatter/scatter.h"

#include "scatter/tree_reducer.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

/// The terms of a TreeReducer that are the features of a voxel's points.
template <class T, bool kMax, int kLanes>
struct PointTerms {
  using Running = Accumulator<Real<T>, kMax, kLanes>;
  using Values = Pack<T, kLanes>;

  const Values* features;
  Real<T> sign;  ///< -1 turns a maximum into a minimum

  __device__ void add(Running& running, const TreeReducer<PointTerms>& reducer, int64_t pack,
                      int begin, int end) const {
    constexpr int kLoadsInFlight = 4;
#pragma unroll 1
    for (; begin + kLoadsInFlight <= end; begin += kLoadsInFlight) {
      add_batch<kLoadsInFlight>(running, reducer, pack, begin);
    }
#pragma unroll 1
    for (; begin < end; ++begin) {
      add_batch<1>(running, reducer, pack, begin);
    }
  }

  template <int kBatch>
  __device__ void add_batch(Running& running, const TreeReducer<PointTerms>& reducer, int64_t pack,
                            int position) const {
    const GroupingView& groups = reducer.groups;
    int rows[kBatch];
    Values loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      rows[i] = groups.order[position + i];
      loaded[i] = features[(groups.is_point(rows[i]) ? rows[i] : 0) * reducer.packs + pack];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (groups.is_point(rows[i])) {
          const Real<T> value = loaded[i].lane[lane];
          running.add(lane, kMax ? sign * value : value, rows[i]);
        }
      }
    }
  }
};

/// Gives each voxel its row of the results.
template <class T, bool kMax, int kLanes>
struct VoxelReducer {
  TreeReducer<PointTerms<T, kMax, kLanes>> points;
  bool mean;
  Pack<T, kLanes>* output;
  Pack<int32_t, kLanes>* winners;  ///< may be null

  __device__ void reduce_each_voxel() const {
    for_each_item(points.groups.voxels * points.packs, [&](int64_t item) {
      const auto voxel = static_cast<int>(item / points.packs);
      const int begin = points.groups.start_of(voxel);
      const int end = points.groups.start_of(voxel + 1);
      auto running = points.reduced(item - voxel * points.packs, begin, end);
#pragma unroll
      for (int lane = 0; kMax && lane < kLanes; ++lane) {
        // An empty voxel keeps its 0, which the sign would turn into -0.
        running.values.lane[lane] *= end > begin ? points.terms.sign : 1;
      }
      output[item] = running.template result<T>(mean ? end - begin : 1);
      if (kMax && winners != nullptr) {
        winners[item] = running.winners;
      }
    });
  }
};

template <class Reducer>
__global__ void reduce_voxels(Reducer reducer) {
  reducer.reduce_each_voxel();
}

/// Does the work of reduce_crowded_windows and reduce_voxels in one launch, for so few voxels that
/// a team is enough.
template <class Reducer>
VOXOPS_COOPERATIVE void reduce_few_voxels(Reducer reducer) {
  for (int block = blockIdx.x; block < reducer.points.tree.blocks(); block += gridDim.x) {
    reducer.points.reduce_block(block, /*first_pack=*/0, reducer.points.packs);
  }
  grid_barrier();
  reducer.reduce_each_voxel();
}

template <class T, bool kMax, int kLanes>
void reduce_groups(Context& context, const ReduceArguments& arguments) {
  using Terms = PointTerms<T, kMax, kLanes>;
  using Reducer = VoxelReducer<T, kMax, kLanes>;
  const Terms terms{.features = static_cast<const Pack<T, kLanes>*>(arguments.features),
                    .sign = arguments.minimum ? Real<T>{-1} : Real<T>{1}};
  const Reducer reducer{.points = TreeReducer<Terms>::make(context, terms, arguments.groups,
                                                           arguments.channels, arguments.crowded),
                        .mean = arguments.reduce == MEAN,
                        .output = static_cast<Pack<T, kLanes>*>(arguments.output),
                        .winners = reinterpret_cast<Pack<int32_t, kLanes>*>(arguments.winners)};
  const ReductionTree& tree = reducer.points.tree;
  const int64_t items = arguments.groups.voxels * reducer.points.packs;
  if (tree.blocks() > 0 && arguments.groups.voxels <= tree.windows()) {
    const int64_t work = std::max(items, int64_t{tree.blocks()} * kItemsPerTeamBlock);
    launch_cooperative<reduce_few_voxels<Reducer>>(context, "reduce_few_voxels", work, reducer);
    return;
  }
  launch_crowded_windows(context, reducer.points);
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
                      reduce_groups<T, /*kMax=*/true, kLanes>(context, arguments);
                    } else {
                      reduce_groups<T, /*kMax=*/false, kLanes>(context, arguments);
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
