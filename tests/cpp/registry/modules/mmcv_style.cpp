// Written as a file for mmcv's registry is: the enum and every prototype are typed out again in the
// global namespace. Only the include is voxops'. Each kernel leaves a trace for the test to find.

#include "voxops/ops/impls.h"

// NOLINTBEGIN
using namespace at;

typedef enum { SUM = 0, MEAN = 1, MAX = 2 } reduce_t;

int hard_voxelize_forward_acme(const at::Tensor&, at::Tensor&, at::Tensor&, at::Tensor&,
                               const std::vector<float>, const std::vector<float>,
                               const int max_points, const int max_voxels, const int = 3) {
  return max_points * max_voxels;
}

void dynamic_voxelize_forward_acme(const at::Tensor&, at::Tensor& coors, const std::vector<float>,
                                   const std::vector<float>, const int NDim = 3) {
  coors = coors.new_empty({NDim});
}

std::vector<Tensor> point_to_voxel_forward_acme(const Tensor& feats, const Tensor&,
                                                const reduce_t reduce_type) {
  return std::vector<Tensor>(reduce_type == MAX ? 7 : 1, feats);
}

void point_to_voxel_backward_acme(Tensor& grad_feats, const Tensor&, const Tensor&, const Tensor&,
                                  const Tensor&, const Tensor&, const reduce_t reduce_type) {
  grad_feats = grad_feats.new_empty({reduce_type == MEAN ? 7 : 1});
}

void masked_im2col_forward_acme(const Tensor, const Tensor, const Tensor, Tensor col,
                                const int kernel_h, const int, const int, const int) {
  col.resize_({kernel_h});
}

void masked_col2im_forward_acme(const Tensor, const Tensor, const Tensor, Tensor im, int, int,
                                int channels) {
  im.resize_({channels});
}

void masked_im2col_forward_impl(const Tensor im, const Tensor mask_h_idx, const Tensor mask_w_idx,
                                Tensor col, const int kernel_h, const int kernel_w, const int pad_h,
                                const int pad_w);

void masked_col2im_forward_impl(const Tensor col, const Tensor mask_h_idx, const Tensor mask_w_idx,
                                Tensor im, int height, int width, int channels);

int hard_voxelize_forward_impl(const at::Tensor& points, at::Tensor& voxels, at::Tensor& coors,
                               at::Tensor& num_points_per_voxel,
                               const std::vector<float> voxel_size,
                               const std::vector<float> coors_range, const int max_points,
                               const int max_voxels, const int NDim);

int nondeterministic_hard_voxelize_forward_impl(const at::Tensor& points, at::Tensor& voxels,
                                                at::Tensor& coors, at::Tensor& num_points_per_voxel,
                                                const std::vector<float> voxel_size,
                                                const std::vector<float> coors_range,
                                                const int max_points, const int max_voxels,
                                                const int NDim);

void dynamic_voxelize_forward_impl(const at::Tensor& points, at::Tensor& coors,
                                   const std::vector<float> voxel_size,
                                   const std::vector<float> coors_range, const int NDim);

std::vector<Tensor> dynamic_point_to_voxel_forward_impl(const Tensor& feats, const Tensor& coors,
                                                        const reduce_t reduce_type);

void dynamic_point_to_voxel_backward_impl(Tensor& grad_feats, const Tensor& grad_reduced_feats,
                                          const Tensor& feats, const Tensor& reduced_feats,
                                          const Tensor& coors_idx, const Tensor& reduce_count,
                                          const reduce_t reduce_type);

REGISTER_DEVICE_IMPL(hard_voxelize_forward_impl, Meta, hard_voxelize_forward_acme);
REGISTER_DEVICE_IMPL(nondeterministic_hard_voxelize_forward_impl, Meta, hard_voxelize_forward_acme);
REGISTER_DEVICE_IMPL(dynamic_voxelize_forward_impl, Meta, dynamic_voxelize_forward_acme);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_forward_impl, Meta, point_to_voxel_forward_acme);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_backward_impl, Meta, point_to_voxel_backward_acme);
REGISTER_DEVICE_IMPL(masked_im2col_forward_impl, Meta, masked_im2col_forward_acme);
REGISTER_DEVICE_IMPL(masked_col2im_forward_impl, Meta, masked_col2im_forward_acme);
// NOLINTEND
