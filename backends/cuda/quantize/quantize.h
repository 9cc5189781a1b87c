#pragma once

#include <span>

#include "support/distinct_rows.h"

namespace voxops::cuda {

/// The arguments of quantize_points_impl.
struct QuantizeArguments {
  const void* points;  ///< [count, columns]
  FloatType type;
  int count;
  std::span<const double> voxel_size;  ///< one per column
  bool int64_cells;
};

/// Floors the points to cells, finds the distinct ones, and waits for the device to learn their
/// number. Returns false, without calling `allocate`, if a cell is not finite or does not fit.
bool launch_quantize_points(Context& context, const QuantizeArguments& arguments,
                            const AllocateDistinct& allocate);

/// The tensors of voxel_labels_impl.
struct LabelArguments {
  const int64_t* labels;
  const int64_t* index;
  const int64_t* inverse;
  int64_t* voxel_labels;
  int points;
  int voxels;
  int64_t ignore_label;
};

void launch_voxel_labels(Context& context, const LabelArguments& arguments);

}  // namespace voxops::cuda
