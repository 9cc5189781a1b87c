#include "bindings.h"
#include "voxops/ops/scatter/scatter_mmcv.h"
#include "without_gil.h"

namespace voxops::bindings {

void bind_scatter(pybind11::module_& module) {
  using namespace pybind11::literals;
  module.def("dynamic_point_to_voxel_forward", without_gil(&mmcv::dynamic_point_to_voxel_forward),
             "Return voxel features, voxel coordinates, each point's voxel and the counts.",
             "feats"_a, "coors"_a, "reduce_type"_a);
  module.def("dynamic_point_to_voxel_backward", without_gil(&mmcv::dynamic_point_to_voxel_backward),
             "Overwrite grad_feats.", "grad_feats"_a, "grad_reduced_feats"_a, "feats"_a,
             "reduced_feats"_a, "coors_idx"_a, "reduce_count"_a, "reduce_type"_a);
}

}  // namespace voxops::bindings
