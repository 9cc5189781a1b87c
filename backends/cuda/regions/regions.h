#pragma once

// The templates exist for float and double. regions_impl.h has the contracts of all outputs.

#include <cstdint>

#include "support/context.h"
#include "voxops/ops/regions/scene_view.h"

namespace voxops::cuda {

template <class Real>
void launch_first_box(Context& context, const regions::SceneView<Real>& scene, int32_t* first);

/// A matrix with a row for each point, and a column for each box of its sample.
struct BoxMaskOutput {
  void* flags;
  int64_t columns;
  int flag_bytes;  ///< 1 for bool, and 4 for int32
};

template <class Real>
void launch_box_mask(Context& context, const regions::SceneView<Real>& scene,
                     const BoxMaskOutput& mask);

struct BoxSlotsOutput {
  int slots;
  int32_t* rows;
  int32_t* counts;
};

template <class Real>
void launch_box_slots(Context& context, const regions::SceneView<Real>& scene,
                      const BoxSlotsOutput& output);

/// The points that a box is tested against are cut into so many consecutive shares, one for a warp.
inline constexpr int kSharesPerBox = 16;

/// Fills `counts` [boxes, kSharesPerBox] with the number of points that the box holds in each.
template <class Real>
void launch_count_box_shares(Context& context, const regions::SceneView<Real>& scene,
                             int64_t* counts);

/// Waits for a count in device memory, and returns it, or INT32_MAX if it is larger.
int fetch_pair_count(Context& context, const int64_t* count);

struct BoxCellsArguments {
  const int64_t* share_ends;  ///< the running sum of launch_count_box_shares()'s counts
  regions::Xyz<int> grid;
  int capacity;
  int pairs;
  int32_t* rows;
  int32_t* cells;
};

template <class Real>
void launch_box_cells(Context& context, const regions::SceneView<Real>& scene,
                      const BoxCellsArguments& arguments);

struct TakeRowsArguments {
  FloatType type;
  const void* features;
  int feature_rows;
  int64_t channels;
  const int32_t* sources;  ///< the row of the features for each row of the output
  int rows;
  void* output;
};

void launch_take_rows(Context& context, const TakeRowsArguments& arguments);

}  // namespace voxops::cuda
