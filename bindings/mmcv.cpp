#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "bindings.h"
#include "voxops/ops/masked/masked_mmcv.h"
#include "voxops/ops/scatter/scatter_mmcv.h"
#include "voxops/ops/voxelize/voxel_grid.h"
#include "voxops/ops/voxelize/voxelize_mmcv.h"

namespace voxops::bindings {

using namespace pybind11::literals;
using torch::wrap_pybind_function_no_gil;

namespace {

std::vector<int64_t> grid_cells(const std::vector<double>& voxel_size,
                                const std::vector<double>& point_range) {
  const VoxelGrid grid = make_voxel_grid("Voxelization", voxel_size, point_range);
  return {std::begin(grid.cells), std::end(grid.cells)};
}

}  // namespace

void bind_mmcv(pybind11::module_& module) {
  module.def("grid_cells", torch::wrap_pybind_function(&grid_cells));
  module.def("dynamic_voxelize_forward",
             wrap_pybind_function_no_gil(&mmcv::dynamic_voxelize_forward),
             "Fill coors with each point's cell.", "points"_a, "voxel_size"_a, "coors_range"_a,
             "coors"_a, "NDim"_a);
  module.def("hard_voxelize_forward", wrap_pybind_function_no_gil(&mmcv::hard_voxelize_forward),
             "Fill three buffers, and write the number of voxels to voxel_num.", "points"_a,
             "voxel_size"_a, "coors_range"_a, "voxels"_a, "coors"_a, "num_points_per_voxel"_a,
             "voxel_num"_a, "max_points"_a, "max_voxels"_a, "NDim"_a, "deterministic"_a);
  module.def("dynamic_point_to_voxel_forward",
             wrap_pybind_function_no_gil(&mmcv::dynamic_point_to_voxel_forward),
             "Return voxel features, voxel coordinates, each point's voxel and the counts.",
             "feats"_a, "coors"_a, "reduce_type"_a);
  module.def("dynamic_point_to_voxel_backward",
             wrap_pybind_function_no_gil(&mmcv::dynamic_point_to_voxel_backward),
             "Overwrite grad_feats.", "grad_feats"_a, "grad_reduced_feats"_a, "feats"_a,
             "reduced_feats"_a, "coors_idx"_a, "reduce_count"_a, "reduce_type"_a);
  module.def("masked_im2col_forward", wrap_pybind_function_no_gil(&mmcv::masked_im2col_forward),
             "Fill a column of col with the window of each listed pixel.", "im"_a, "mask_h_idx"_a,
             "mask_w_idx"_a, "col"_a, "kernel_h"_a, "kernel_w"_a, "pad_h"_a, "pad_w"_a);
  module.def("masked_col2im_forward", wrap_pybind_function_no_gil(&mmcv::masked_col2im_forward),
             "Assign a column of col to each listed pixel of im.", "col"_a, "mask_h_idx"_a,
             "mask_w_idx"_a, "im"_a, "height"_a, "width"_a, "channels"_a);
}

}  // namespace voxops::bindings
