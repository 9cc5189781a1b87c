#include <algorithm>

#include "scatter/group_reducer.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/ops/segments/segments_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// With `minimum`, MAX gives the minimum.
std::tuple<Tensor, Tensor> reduce_voxel_rows(const Tensor& features, const Tensor& point_to_voxel,
                                             const Tensor& order, const Tensor& offsets,
                                             bool crowded, reduce_t reduce, bool with_winners,
                                             bool minimum) {
  const GroupingView groups = view_grouping(point_to_voxel, order, offsets);
  const int64_t channels = features.size(1);
  const Tensor output = allocate({groups.voxels, channels}, features.scalar_type());
  const Tensor winners = with_winners ? allocate(output.sizes(), at::kInt) : Tensor();
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* data = features.const_data_ptr<T>();
    T* result = output.mutable_data_ptr<T>();
    if (reduce == MAX) {
      GroupReducer<T, true>(data, channels, groups, crowded, minimum ? -1 : 1)
          .reduce(false, result, with_winners ? winners.mutable_data_ptr<int32_t>() : nullptr);
    } else {
      GroupReducer<T, false>(data, channels, groups, crowded)
          .reduce(reduce == MEAN, result, nullptr);
    }
  });
  return {output, winners};
}

std::tuple<Tensor, Tensor> reduce_groups(const Tensor& features, const Tensor& point_to_voxel,
                                         const Tensor& order, const Tensor& offsets, bool crowded,
                                         reduce_t reduce, bool with_winners) {
  return reduce_voxel_rows(features, point_to_voxel, order, offsets, crowded, reduce, with_winners,
                           /*minimum=*/false);
}

std::tuple<Tensor, Tensor> min_groups(const Tensor& features, const Tensor& index,
                                      const Tensor& order, const Tensor& offsets,
                                      bool with_winners) {
  return reduce_voxel_rows(features, index, order, offsets, /*crowded=*/true, MAX, with_winners,
                           /*minimum=*/true);
}

template <class T>
struct GradientRouter {
  const T* grad;
  const int32_t* point_to_voxel;
  const int32_t* offsets;  ///< for a mean, else null
  const int32_t* winners;  ///< for a maximum, else null
  T* output;
  int64_t voxels;
  int64_t channels;

  void route(int point) const {
    T* __restrict to = output + point * channels;
    const int64_t voxel = point_to_voxel[point];
    if (voxel < 0 || voxel >= voxels) {
      std::fill_n(to, channels, T{0});
      return;
    }
    const T* from = grad + voxel * channels;
    if (winners != nullptr) {
      const int32_t* winner = winners + voxel * channels;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T value = from[channel];
        to[channel] = winner[channel] == point ? value : T{0};
      }
    } else if (offsets != nullptr) {
      const auto count = static_cast<Real<T>>(int64_t{offsets[voxel + 1]} - offsets[voxel]);
      for (int64_t channel = 0; channel < channels; ++channel) {
        to[channel] = static_cast<T>(static_cast<Real<T>>(from[channel]) / count);
      }
    } else {
      std::copy_n(from, channels, to);
    }
  }

  void prefetch_for(int point) const {
    const int64_t voxel = point_to_voxel[point];
    if (voxel < 0 || voxel >= voxels) {
      return;
    }
    for (int64_t at = voxel * channels; at < (voxel + 1) * channels; at += 16) {
      prefetch(grad + at);
      prefetch_to_write(output + (point - voxel) * channels + at);
      if (winners != nullptr) {
        prefetch(winners + at);
      }
    }
  }
};

Tensor reduce_groups_backward(const Tensor& grad, const Tensor& point_to_voxel,
                              const std::optional<Tensor>& offsets,
                              const std::optional<Tensor>& winners, reduce_t /*reduce*/) {
  Tensor output = allocate({point_to_voxel.size(0), grad.size(1)}, grad.scalar_type());
  with_float(grad.scalar_type(), [&]<class T>(T) {
    const GradientRouter<T> router{
        .grad = grad.const_data_ptr<T>(),
        .point_to_voxel = point_to_voxel.const_data_ptr<int32_t>(),
        .offsets = offsets ? offsets->const_data_ptr<int32_t>() : nullptr,
        .winners = winners ? winners->const_data_ptr<int32_t>() : nullptr,
        .output = output.mutable_data_ptr<T>(),
        .voxels = grad.size(0),
        .channels = grad.size(1)};
    Chunks(output.size(0), /*cost=*/4 + router.channels).for_each([&](Chunk chunk) {
      vectorized([=] {
        constexpr int kLookAhead = 8;
        for (int point = chunk.begin; point < chunk.end; ++point) {
          router.prefetch_for(std::min(point + kLookAhead, chunk.end - 1));
          router.route(point);
        }
      });
    });
  });
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(reduce_groups_impl, CPU, Threaded<reduce_groups>::run);
REGISTER_DEVICE_IMPL(min_groups_impl, CPU, Threaded<min_groups>::run);
REGISTER_DEVICE_IMPL(reduce_groups_backward_impl, CPU, Threaded<reduce_groups_backward>::run);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_forward_impl, CPU, point_to_voxel_forward_by_groups);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_backward_impl, CPU, point_to_voxel_backward_by_groups);

}  // namespace voxops::cpu
