#include "bindings.h"
#include "voxops/ops/voxelize/exact_grid.h"
#include "voxops/ops/voxelize/voxelize_mmcv.h"
#include "without_gil.h"

namespace voxops::bindings {
namespace {

std::array<int64_t, 3> grid_cells(const std::vector<double>& voxel_size,
                                  const std::vector<double>& point_range) {
  return detail::ExactGrid("Voxelization", voxel_size, point_range).cells();
}

}  // namespace

void bind_voxelize(pybind11::module_& module) {
  using namespace pybind11::literals;
  module.def("grid_cells", torch::wrap_pybind_function(&grid_cells));
  module.def("dynamic_voxelize_forward", without_gil(&mmcv::dynamic_voxelize_forward),
             "Fill coors with each point's cell.", "points"_a, "voxel_size"_a, "coors_range"_a,
             "coors"_a, "NDim"_a);
  module.def("hard_voxelize_forward", without_gil(&mmcv::hard_voxelize_forward),
             "Fill three buffers, and write the number of voxels to voxel_num.", "points"_a,
             "voxel_size"_a, "coors_range"_a, "voxels"_a, "coors"_a, "num_points_per_voxel"_a,
             "voxel_num"_a, "max_points"_a, "max_voxels"_a, "NDim"_a, "deterministic"_a);
}

}  // namespace voxops::bindings
