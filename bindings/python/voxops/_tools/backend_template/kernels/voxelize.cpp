// A sample kernel. It uses ATen alone, so it runs on any device: put your SDK's calls in its place.
// The comment on each `_impl`, in voxops/ops/*/*_impl.h, is the contract to keep.

#include <ATen/ops/tensor.h>
#include <voxops/ops/impls.h>

namespace {

// NOLINTBEGIN(performance-unnecessary-value-param): the `_impl` sets the signature.
void dynamic_voxelize_forward(const at::Tensor& points, at::Tensor& coors,
                              std::vector<float> voxel_size, std::vector<float> coors_range,
                              int /*NDim*/) {
  // Refuse what the hardware cannot do like this. Conformance then reports it as unsupported.
  TORCH_CHECK_NOT_IMPLEMENTED(points.size(0) <= (1 << 24),
                              "BACKEND: points must have at most 2^24 rows, got ", points.size(0));

  const voxops::VoxelGrid grid = voxops::make_voxel_grid("BACKEND", voxel_size, coors_range);
  const at::ScalarType real = c10::promoteTypes(points.scalar_type(), at::kFloat);
  const auto on_device = [&](at::ArrayRef<float> values) {
    return at::tensor(values).to(points.device(), real);
  };
  const at::Tensor xyz = points.narrow(1, 0, 3).to(real);
  const at::Tensor cells = xyz.sub(on_device(grid.low)).div(on_device(grid.size)).floor();
  const at::Tensor inside = cells.ge(0).logical_and(cells.lt(on_device(grid.cells))).all(1, true);
  coors.copy_(cells.masked_fill(inside.logical_not(), -1).flip(1));
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_DEVICE_IMPL(dynamic_voxelize_forward_impl, PrivateUse1, dynamic_voxelize_forward);
