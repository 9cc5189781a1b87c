#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <vector>

#include "voxops/ops/common/limits.h"
#include "voxops/registry/export.h"

namespace voxops {

using Axes = std::vector<int64_t>;

/// One value for each of `dimension` axes, from one value or as many. Each must be in [1, 2^31).
VOXOPS_API Axes per_axis(const char* name, c10::IntArrayRef values, int64_t dimension);

/// The cells that a kernel covers. A single size or dilation serves every axis.
class VOXOPS_API KernelRegion {
 public:
  /// The first axis varies fastest. An odd size is centred; an even one runs from 0 up.
  static KernelRegion cube(Axes size, Axes dilation = {1});
  /// The centre, then for each axis +1 to +r and -r to -1. Sizes are odd.
  static KernelRegion cross(Axes size, Axes dilation = {1});
  /// The given steps, in their order.
  static KernelRegion custom(std::vector<Axes> steps, Axes dilation = {1});
  /// A cube that runs from 0 up whatever its size: one cell of a coarser grid.
  static KernelRegion cell(Axes size);

  /// The number of offsets. Throws above kMaxKernelVolume.
  int64_t volume(int64_t dimension) const;

  /// The offsets, row after row, on a grid with the given spacing per axis.
  std::vector<int32_t> offsets(c10::IntArrayRef spacing) const;

  /// Whether size equals stride, so that pooling works on whole cells of the coarser grid.
  bool tiles(c10::IntArrayRef stride) const;

  /// Whether the only offset is 0.
  bool is_point(int64_t dimension) const;

  /// Whether this is a cube whose offsets, in reverse order, are their own negatives.
  bool is_symmetric() const;

  /// Whether the offsets, in reverse order, are their own negatives. Unlike is_symmetric(), it also
  /// recognises a custom region.
  bool is_own_mirror() const;

 private:
  enum class Kind : std::uint8_t { cube, cross, custom, cell };

  KernelRegion(Kind kind, Axes size, std::vector<Axes> steps, Axes dilation);

  /// The unscaled offsets, row after row.
  Axes all_steps(int64_t dimension) const;

  Kind kind_;
  Axes size_;
  std::vector<Axes> steps_;
  Axes dilation_;
};

}  // namespace voxops
