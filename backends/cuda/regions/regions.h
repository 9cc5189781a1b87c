#pragma once

// The templates exist for float and double. regions_impl.h has the contracts of all outputs.

#include <cstdint>

#include "support/context.h"
#include "voxops/ops/regions/cell_pool.h"
#include "voxops/ops/regions/scene_view.h"

namespace voxops::cuda {

/// Writes the lowest box that holds each point, or -1.
template <class Real>
void launch_first_box(Context& context, const regions::SceneView<Real>& scene, int32_t* first);

/// Copies the boxes with each z raised by half of dz. `count` is seven times the number of boxes.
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

/// The results of box_slots_impl.
struct BoxSlotsOutput {
  int slots;
  int32_t* rows;    ///< [boxes, slots]
  int32_t* counts;  ///< [boxes]
};

template <class Real>
void launch_box_slots(Context& context, const regions::SceneView<Real>& scene,
                      const BoxSlotsOutput& output);

/// RoI-aware pooling, for positions of the type Real and features of the type Value. One
/// instantiation of this class serves both directions.
template <class Real, class Value>
struct CellPoolLaunchers {
  static void forward(Context& context, const regions::SceneView<Real>& scene,
                      const regions::CellPoolForward<Value>& pool);
  static void backward(Context& context, const regions::SceneView<Real>& scene,
                       const regions::CellPoolBackward<Value>& pool);
};

}  // namespace voxops::cuda
