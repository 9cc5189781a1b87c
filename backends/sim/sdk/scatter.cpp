#include <cmath>
#include <utility>

#include "internal.h"

using namespace simsdk;

namespace {

template <class T>
T reduce(SimReduction reduction, Matrix<const T> features, std::span<const int32_t> points,
         int64_t channel) {
  double sum = 0;
  T maximum = features[points.front()][channel];
  for (const int32_t point : points) {
    const T value = features[point][channel];
    sum += value;
    maximum = value > maximum || std::isnan(value) ? value : maximum;
  }
  if (reduction == SIM_REDUCE_MAX) {
    return maximum;
  }
  return static_cast<T>(reduction == SIM_REDUCE_MEAN ? sum / points.size() : sum);
}

}  // namespace

SimStatus simScatterWorkspaceSize(const SimDescriptor* coords_desc, size_t* bytes) {
  *bytes = coords_desc->rows * sizeof(int32_t);
  return SIM_SUCCESS;
}

SimStatus simScatter(SimHandle* handle, SimReduction reduction, const SimDescriptor* features_desc,
                     const void* features, const SimDescriptor* coords_desc, const void* coords,
                     void* workspace, size_t workspace_bytes, void* voxel_features,
                     void* voxel_coords, int32_t* point_to_voxel, int32_t* points_per_voxel,
                     int32_t* count) {
  if (features_desc->rows != coords_desc->rows || coords_desc->columns == 0) {
    return SIM_BAD_PARAMETER;
  }
  if (!fits(simScatterWorkspaceSize, coords_desc, workspace_bytes)) {
    return SIM_WORKSPACE_TOO_SMALL;
  }
  return with_float(features_desc, [&]<class T>(T) {
    return with_integer(coords_desc, [&]<class Coord>(Coord) {
      record_launch(handle, "simScatter");
      const Matrix<const Coord> rows = input<Coord>(coords_desc, coords);
      const std::span order(static_cast<int32_t*>(workspace), coords_desc->rows);
      *count = 0;
      for_each_group(rows, order, [&](std::span<const int32_t> points) {
        const int32_t voxel = std::ranges::min(rows[points.front()]) < 0 ? -1 : (*count)++;
        for (const int32_t point : points) {
          point_to_voxel[point] = voxel;
        }
        if (voxel < 0) {
          return;
        }
        points_per_voxel[voxel] = static_cast<int32_t>(points.size());
        std::ranges::copy(rows[points.front()],
                          output<Coord>(coords_desc, voxel_coords)[voxel].begin());
        for (int64_t channel = 0; channel < features_desc->columns; ++channel) {
          output<T>(features_desc, voxel_features)[voxel][channel] =
              reduce(reduction, input<T>(features_desc, features), points, channel);
        }
      });
      return SIM_SUCCESS;
    });
  });
}

SimStatus simScatterBackwardWorkspaceSize(const SimDescriptor* voxels_desc, size_t* bytes) {
  *bytes = voxels_desc->rows * voxels_desc->columns * sizeof(bool);
  return SIM_SUCCESS;
}

SimStatus simScatterBackward(SimHandle* handle, SimReduction reduction,
                             const SimDescriptor* voxels_desc, const void* voxel_grad,
                             const void* voxel_features, const SimDescriptor* features_desc,
                             const void* features, const int32_t* point_to_voxel,
                             const int32_t* points_per_voxel, void* workspace,
                             size_t workspace_bytes, void* grad) {
  if (voxels_desc->type != features_desc->type || voxels_desc->columns != features_desc->columns) {
    return SIM_BAD_PARAMETER;
  }
  if (!fits(simScatterBackwardWorkspaceSize, voxels_desc, workspace_bytes)) {
    return SIM_WORKSPACE_TOO_SMALL;
  }
  return with_float(features_desc, [&]<class T>(T) {
    record_launch(handle, "simScatterBackward");
    const Matrix<bool> has_winner = output<bool>(voxels_desc, workspace);
    std::fill_n(has_winner.data, voxels_desc->rows * voxels_desc->columns, false);
    const auto share = [&](int64_t point, int64_t voxel, int64_t channel) -> T {
      const T upstream = input<T>(voxels_desc, voxel_grad)[voxel][channel];
      if (reduction != SIM_REDUCE_MAX) {
        return reduction == SIM_REDUCE_MEAN ? upstream / points_per_voxel[voxel] : upstream;
      }
      const T value = input<T>(features_desc, features)[point][channel];
      const bool attains =
          std::isnan(value) || value == input<T>(voxels_desc, voxel_features)[voxel][channel];
      return attains && !std::exchange(has_winner[voxel][channel], true) ? upstream : 0;
    };
    for (int64_t point = 0; point < features_desc->rows; ++point) {
      const int64_t voxel = point_to_voxel[point];
      for (int64_t channel = 0; channel < features_desc->columns; ++channel) {
        output<T>(features_desc, grad)[point][channel] =
            voxel < 0 ? 0 : share(point, voxel, channel);
      }
    }
    return SIM_SUCCESS;
  });
}
