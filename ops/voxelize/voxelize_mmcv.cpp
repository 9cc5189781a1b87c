#include "voxops/ops/voxelize/voxelize_mmcv.h"

#include <c10/core/GradMode.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/output_buffer.h"
#include "voxops/ops/voxelize/voxelize_impl.h"

namespace voxops::mmcv {
namespace {

using at::Tensor;

std::vector<float> to_floats(const Tensor& values) {
  const Tensor host = values.to(at::kCPU, at::kFloat).contiguous();
  return {host.const_data_ptr<float>(), host.const_data_ptr<float>() + host.numel()};
}

VoxelGrid checked_grid(const char* op, const Tensor& voxel_size, const Tensor& coors_range,
                       int64_t dims) {
  TORCH_CHECK(dims == 3, op, ": NDim must be 3, got ", dims);
  return make_voxel_grid(op, to_floats(voxel_size), to_floats(coors_range));
}

int checked_limit(const char* name, int64_t limit, int64_t least, int64_t room) {
  const int64_t used = limit == -1 ? room : limit;
  TORCH_CHECK(used >= least && used <= room && used <= INT32_MAX, "hard_voxelize_forward: ", name,
              " must be -1 or from ", least, " to the ", room, " that voxels holds, got ", limit);
  return static_cast<int>(used);
}

}  // namespace

void dynamic_voxelize_forward(const Tensor& points, const Tensor& voxel_size,
                              const Tensor& coors_range, const Tensor& coors, int64_t dims) {
  constexpr const char* kOp = "dynamic_voxelize_forward";
  const Argument cloud(kOp, "points", points);
  cloud.dims(2).columns(3).floating();
  const VoxelGrid grid = checked_grid(kOp, voxel_size, coors_range, dims);
  Argument(kOp, "coors", coors).shape({points.size(0), 3}).index().same_device(cloud);
  const c10::NoGradGuard no_grad;
  fill_buffer(coors, at::kInt, [&](Tensor& buffer) {
    dynamic_voxelize_forward_impl(points.contiguous(), buffer, sizes_of(grid), range_of(grid), 3);
  });
}

void hard_voxelize_forward(const Tensor& points, const Tensor& voxel_size,
                           const Tensor& coors_range, const Tensor& voxels, const Tensor& coors,
                           const Tensor& num_points_per_voxel, const Tensor& voxel_num,
                           int64_t max_points, int64_t max_voxels, int64_t dims,
                           bool deterministic) {
  constexpr const char* kOp = "hard_voxelize_forward";
  const Argument cloud(kOp, "points", points);
  cloud.dims(2).columns(3).floating();
  const VoxelGrid grid = checked_grid(kOp, voxel_size, coors_range, dims);
  const Argument slots(kOp, "voxels", voxels);
  slots.dims(3).dtype(points.scalar_type()).same_device(cloud);
  const int64_t rows = voxels.size(0);
  slots.shape({rows, voxels.size(1), points.size(1)});
  Argument(kOp, "coors", coors).shape({rows, 3}).index().same_device(cloud);
  const Argument counts(kOp, "num_points_per_voxel", num_points_per_voxel);
  counts.shape({rows}).index().same_device(cloud);
  Argument(kOp, "voxel_num", voxel_num).index();
  TORCH_CHECK(voxel_num.numel() == 1, kOp, ": voxel_num must hold one value, got shape ",
              voxel_num.sizes());
  const int point_cap = checked_limit("max_points", max_points, 1, voxels.size(1));
  const int voxel_cap = checked_limit("max_voxels", max_voxels, 0, rows);

  const c10::NoGradGuard no_grad;
  const auto& impl =
      deterministic ? hard_voxelize_forward_impl : nondeterministic_hard_voxelize_forward_impl;
  const Tensor used_voxels = voxels.narrow(0, 0, voxel_cap).narrow(1, 0, point_cap);
  fill_buffer(used_voxels, points.scalar_type(), [&](Tensor& voxel_buffer) {
    fill_buffer(coors.narrow(0, 0, voxel_cap), at::kInt, [&](Tensor& coord_buffer) {
      fill_buffer(
          num_points_per_voxel.narrow(0, 0, voxel_cap), at::kInt, [&](Tensor& count_buffer) {
            voxel_buffer.zero_();
            count_buffer.zero_();  // A kernel may use a count as an index.
            voxel_num.fill_(impl(points.contiguous(), voxel_buffer, coord_buffer, count_buffer,
                                 sizes_of(grid), range_of(grid), point_cap, voxel_cap, 3));
          });
    });
  });
}

}  // namespace voxops::mmcv
