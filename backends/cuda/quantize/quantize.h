#pragma once

#include <functional>
#include <span>

#include "support/context.h"
#include "voxops/ops/coordinates/column_steps.h"

namespace voxops::cuda {

struct UniqueOutputs {
  int64_t* index;
  int64_t* inverse;
  void* rows;  ///< the distinct rows themselves, or null if they are not wanted
};

/// Called with the number of distinct rows, once it is known.
using AllocateUnique = std::function<UniqueOutputs(int)>;

/// `rows` holds `count` rows of `words` 32-bit words.
void launch_unique_rows(Context& context, const void* rows, int count, int64_t words,
                        const AllocateUnique& allocate);

struct QuantizeArguments {
  const void* points;
  FloatType type;
  int count;
  std::span<const double> voxel_size;  ///< one per column
  bool int64_cells;
};

/// Returns false, without calling `allocate`, if a cell is not finite or does not fit.
bool launch_quantize_points(Context& context, const QuantizeArguments& arguments,
                            const AllocateUnique& allocate);

/// The same for coordinates floored to multiples of `steps`.
bool launch_coarsen(Context& context, const int32_t* coords, int count, const ColumnSteps& steps,
                    const AllocateUnique& allocate);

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
