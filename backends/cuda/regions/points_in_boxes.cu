#include "regions/boxes_of_point.cuh"
#include "regions/regions.h"
#include "support/fill.cuh"

namespace voxops::cuda {
namespace {

/// The blocks that are to share a multiprocessor. A block mostly waits for steps that depend on
/// each other, and with six, all blocks of a LiDAR sweep wait at the same time. Turing has no room
/// for so many threads.
template <class Real>
constexpr int kPointTilesAtOnce = sizeof(Real) == 4 && kArchitecture >= 800 ? 6 : 2;

template <class Real>
__global__ __launch_bounds__(kBlockThreads, kPointTilesAtOnce<Real>) void find_first_box(
    regions::SceneView<Real> scene, int32_t* first) {
  const int tile = static_cast<int>(blockIdx.x);
  int found = -1;
  visit_boxes_of_point(scene, tile, [&](const HoldingBox<Real>& box) {
    found = box.number;
    return false;
  });
  if (const int row = tile * kBlockThreads + static_cast<int>(threadIdx.x);
      row < scene.point_rows.rows) {
    first[row] = found;
  }
}

/// A block clears its own rows, and the barriers of the visit come before it sets any flag.
template <class Real>
__global__ __launch_bounds__(kBlockThreads, kPointTilesAtOnce<Real>) void set_box_flags(
    regions::SceneView<Real> scene, BoxMaskOutput mask) {
  const int tile = static_cast<int>(blockIdx.x);
  const int64_t row_bytes = mask.columns * mask.flag_bytes;
  uint8_t* rows = static_cast<uint8_t*>(mask.flags) + row_bytes * tile * kBlockThreads;
  fill_in_block(rows, row_bytes * min(scene.point_rows.rows - tile * kBlockThreads, kBlockThreads),
                0);
  visit_boxes_of_point(scene, tile, [&](const HoldingBox<Real>& box) {
    // Setting the first byte makes an int32 flag 1 too, since the GPU is little-endian.
    rows[row_bytes * threadIdx.x + int64_t{box.number} * mask.flag_bytes] = 1;
    return true;
  });
}

/// A thread copies one number of a box, and moves a z from the box's bottom up to its centre.
template <class Real>
__global__ void raise_box_centres(const Real* boxes, int64_t count, Real* centred) {
  constexpr int kColumns = 7;
  constexpr int kZ = 2;
  constexpr int kHeight = 5;
  for_each_item(count, [&](int64_t item) {
    // Halving is exact but for underflow, so it does not matter if it is fused with the sum.
    centred[item] =
        item % kColumns == kZ ? boxes[item] + boxes[item + (kHeight - kZ)] / 2 : boxes[item];
  });
}

}  // namespace

template <class Real>
void launch_centre_boxes(Context& context, const Real* boxes, int64_t count, Real* centred) {
  launch<raise_box_centres<Real>>(context, "raise_box_centres", count, boxes, count, centred);
}

template <class Real>
void launch_first_box(Context& context, const regions::SceneView<Real>& scene, int32_t* first) {
  launch_blocks<find_first_box<Real>>(context, "find_first_box",
                                      {.blocks = ceil_div(scene.point_rows.rows, kBlockThreads)},
                                      scene, first);
}

template <class Real>
void launch_box_mask(Context& context, const regions::SceneView<Real>& scene,
                     const BoxMaskOutput& mask) {
  launch_blocks<set_box_flags<Real>>(context, "set_box_flags",
                                     {.blocks = ceil_div(scene.point_rows.rows, kBlockThreads)},
                                     scene, mask);
}

template void launch_centre_boxes(Context&, const float*, int64_t, float*);
template void launch_centre_boxes(Context&, const double*, int64_t, double*);
template void launch_first_box(Context&, const regions::SceneView<float>&, int32_t*);
template void launch_first_box(Context&, const regions::SceneView<double>&, int32_t*);
template void launch_box_mask(Context&, const regions::SceneView<float>&, const BoxMaskOutput&);
template void launch_box_mask(Context&, const regions::SceneView<double>&, const BoxMaskOutput&);

}  // namespace voxops::cuda
