#pragma once

// The templates exist for float and double. regions_impl.h has the contracts of all outputs.

#include <cstdint>

#include "support/context.h"
#include "voxops/ops/regions/cell_pool.h"
#include "voxops/ops/regions/scene_view.h"

namespace voxops::cuda {

template <class Real>
void launch_first_box(Context& context, const regions::SceneView<Real>& scene, int32_t* first);

/// `count` is that of all numbers in the boxes.
template <class Real>
void launch_centre_boxes(Context& context, const Real* boxes, int64_t count, Real* centred);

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

/// For positions of the type Real, and features of the type Value.
template <class Real, class Value>
struct CellPoolLaunchers {
  static void forward(Context& context, const regions::SceneView<Real>& scene,
                      const regions::CellPoolForward<Value>& pool);
  static void backward(Context& context, const regions::SceneView<Real>& scene,
                       const regions::CellPoolBackward<Value>& pool);
};

}  // namespace voxops::cuda
