#pragma once

// What the convolution launchers take.

#include "support/context.h"
#include "voxops/ops/convolution/pair_list.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

/// The instructions that multiply. Each needs a newer GPU than the one before.
enum class Path : std::uint8_t {
  direct,  ///< a thread for each few outputs, for groups too narrow to fill a tile
  fma,
  mma,
  wgmma,
};

/// A matrix whose columns are cut into groups, each starting `group_pitch` after the one before.
struct GroupedRows {
  const void* data;
  int count;
  int groups;
  int channels;  ///< in a group; zeros fill the rest of its pitch
  int group_pitch;

  constexpr int64_t pitch() const { return int64_t{groups} * group_pitch; }
};

/// The view [volume, groups, inputs, outputs] of convolution_impl.h. A step may be negative.
struct Weight {
  const void* data;
  int volume;
  int groups;
  int inputs;
  int outputs;
  int64_t offset_step;
  int64_t group_step;
  int64_t input_step;
  int64_t output_step;
};

/// Where results go, and what is applied to them on the way.
struct Output {
  void* data;
  int channels;
  int plane;  ///< 1 for rows; else the pixels of one channel of an NCHW image
  const void* bias;
  const void* residual;
  bool relu;

  constexpr int64_t start_of(int row) const {
    return plane == 1 ? int64_t{row} * channels
                      : int64_t{row / plane} * plane * channels + row % plane;
  }
};

struct GatherProduct {
  FloatType type;
  Path path;
  GroupedRows features;
  Weight weight;
  const int32_t* table;  ///< [rows, weight.volume], or null for a masked convolution
  Window window;         ///< which has this in its place
  int rows;
  /// [rows]: the rows to compute, with similar ones together, and then -1. Null stands for all.
  const int32_t* order;
  Output output;

  /// Then the order lists only some rows, and the others get zeros.
  constexpr bool is_masked() const { return table == nullptr; }
  /// To compute. Only the speed depends on it.
  constexpr int likely_rows() const { return is_masked() ? rows / 4 : rows; }

  /// The row at a place in the order, or -1.
  constexpr int row_at(int place) const {
    const int row = order != nullptr && place < rows ? order[place] : place;
    return row < rows ? row : -1;
  }
};

void launch_gather_product(Context& context, GatherProduct product);

struct WeightGradient {
  FloatType type;
  Path path;
  GroupedRows features;
  GroupedRows grad;
  PairList pairs;  ///< the launcher chooses its shares
  void* result;    ///< [volume, features.channels, groups * grad.channels]
};

void launch_weight_gradient(Context& context, WeightGradient gradient);

/// The newest path that this build has for the current device.
Path newest_path(const Context& context);

}  // namespace voxops::cuda
