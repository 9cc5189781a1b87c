// A C++ program that calls every public function, and checks each result.

#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <voxops/ops/masked/masked_mmcv.h>
#include <voxops/ops/scatter/scatter_mmcv.h>
#include <voxops/ops/voxelize/voxelize_mmcv.h>
#include <voxops/ops/voxops.h>

#include <iostream>

namespace {

using at::Tensor;
using Values = std::vector<double>;
using voxops::KernelRegion;

Tensor matrix(const Values& values, int64_t columns, at::ScalarType dtype = at::kFloat) {
  return at::tensor(values).to(dtype).view({-1, columns});
}

void expect(const char* what, const Tensor& got, const Values& wanted) {
  const Tensor flat = got.detach().flatten().to(at::kDouble);
  TORCH_CHECK(flat.size(0) == std::ssize(wanted) && flat.allclose(at::tensor(wanted)), what,
              " gave ", flat);
}

void check_points() {
  const Tensor points = matrix({1.5, 0.5, 0.5, 0.5, 0.5, 0.5, 1.25, 0.5, 0.5}, 3);
  const Tensor features = matrix({1, 2, 5}, 1).requires_grad_();
  const Values range{0, 0, 0, 2, 1, 1};

  const Tensor cells = voxops::dynamic_voxelize(points, 1.0, range);
  expect("dynamic_voxelize", cells, {0, 0, 1, 0, 0, 0, 0, 0, 1});
  const auto [index, inverse] = voxops::unique_rows(cells);
  expect("unique_rows' index", index, {0, 1});
  expect("unique_rows' inverse", inverse, {0, 1, 0});

  const std::vector<int64_t> sample_sizes{2, 1};
  const auto [slots, coords, counts, point_to_slot] =
      voxops::hard_voxelize(points, 1.0, range, 2, 1, sample_sizes);
  expect("hard_voxelize's coords", coords, {0, 0, 0, 1, 1, 0, 0, 1});
  expect("hard_voxelize's slots", point_to_slot, {0, -1, 2});

  const voxops::Quantized quantized = voxops::quantize(points, 1.0,
                                                       {.features = features,
                                                        .labels = inverse,
                                                        .reduce = "sum",
                                                        .ignore_label = -1,
                                                        .coord_dtype = at::kLong});
  expect("quantize", quantized.features.value_or(Tensor()), {6, 2});

  const voxops::Scattered means = voxops::dynamic_scatter(features, cells);
  expect("dynamic_scatter", means.features, {2, 3});
  const voxops::Grouping grouping = voxops::group_points(cells);
  expect("group_points' order", grouping.order(), {1, 0, 2});
  expect("group_points' offsets", grouping.offsets(), {0, 1, 3});
  voxops::dynamic_scatter(features, grouping, "max").sum().backward();
  expect("the gradient of a maximum", features.grad(), {0, 1, 1});
}

void check_manager() {
  voxops::CoordinateManager manager(1);
  const auto [key, index, inverse] = manager.insert(matrix({0, 0, 0, 1, 0, 4}, 2, at::kInt));
  const KernelRegion cube = KernelRegion::cube({3});
  const voxops::CoordinateMapKey coarse = manager.stride(key, 2);
  expect("stride", manager.coordinates(coarse), {0, 0, 0, 4});
  TORCH_CHECK(manager.finer(coarse, 2) == key && manager.unstride(coarse, cube, 2, false) == key);
  TORCH_CHECK(manager.resolve({.tensor_stride = {2}, .id = ""}) == coarse);
  expect("kernel_map", manager.kernel_map(key, coarse, cube), {-1, 0, 1, -1, 2, -1});
  expect("neighbors", manager.neighbors(key, matrix({0, 2}, 2, at::kInt), cube), {1, -1, -1});
  expect("locate", manager.locate(coarse, matrix({0, 5}, 2, at::kInt)), {1});
  expect("cell_map", manager.cell_map(key, coarse, 2).point_to_voxel(), {0, 0, 1});
  expect("expand", manager.coordinates(manager.expand(key, cube, 2, false)), {0, 0, 0, 2, 0, 4});
  expect("origin", manager.coordinates(manager.origin(key).key), {0, 0});
  const auto [kept, rows] = manager.prune(key, index.gt(0));
  expect("unite", manager.unite({kept, key}).rows[1], {2, 0, 1});

  const voxops::CoordinateManager copy(manager.dimension(), manager.records());
  expect("records", copy.coordinates({.tensor_stride = {2}}), {0, 0, 0, 4});
}

void check_sparse_operators() {
  voxops::CoordinateManager manager(1);
  const auto key = manager.insert(matrix({0, 0, 0, 1, 1, 4}, 2, at::kInt)).key;
  const Tensor features = matrix({1, 3, 8}, 1);

  const voxops::PoolOptions halve{.region = KernelRegion::cube({2}), .stride = {2}};
  const voxops::Pooled coarse = voxops::pool(manager, key, features, halve);
  expect("pool", coarse.features, {4, 8});
  expect("pool_transpose",
         voxops::pool_transpose(manager, coarse.key, coarse.features, halve).features, {4, 4, 8});
  const voxops::Pooled summary = voxops::global_pool(manager, key, features, "mean");
  expect("broadcast", voxops::broadcast(manager, key, summary.key, summary.features), {2, 2, 8});
  expect("instance_norm", voxops::instance_norm(manager, key, features, 3), {-0.5, 0.5, 0});

  const Tensor weight = matrix({1, 10, 100}, 1).unsqueeze(1).requires_grad_();
  const voxops::ConvolutionOptions options{.region = KernelRegion::cross({3}),
                                           .bias = at::ones({1}),
                                           .residual = features,
                                           .relu = true};
  const auto [convolved, rows] = voxops::convolve(manager, key, features, weight, options);
  expect("convolve", convolved, {33, 107, 17});
  convolved.sum().backward();
  expect("the weight's gradient", weight.grad(), {12, 3, 1});
  expect("convolve_transpose",
         voxops::convolve_transpose(manager, key, features, weight, options).features,
         {303, 17, 17});
  TORCH_CHECK(!voxops::convolution_path(weight).empty());

  const Tensor points = matrix({0, 0.25}, 2);
  expect("interpolate", voxops::interpolate(manager, key, features, points).features, {1.5});
  expect("splat", voxops::splat(manager, points, matrix({4}, 1)).features, {3, 1});
}

void check_images() {
  const Tensor image = matrix({1, 2, 3}, 3).view({1, 1, 1, 3});
  const Tensor mask = matrix({1, 0}, 2).unsqueeze(0);
  expect("masked_conv2d", voxops::masked_conv2d(image, mask, at::ones({1, 1, 1, 2})), {3, 0});

  const Tensor zero = at::zeros({1}, at::kLong);
  const Tensor columns = at::zeros({1, 1});
  voxops::mmcv::masked_im2col_forward(image, zero, zero.add(2), columns, 1, 1, 0, 0);
  voxops::mmcv::masked_col2im_forward(columns, zero, zero, image, 1, 3, 1);
  expect("im2col and col2im", image, {3, 2, 3});
}

void check_mmcv_points() {
  const Tensor points = matrix({1.5, 0.5, 0.5}, 3);
  const Tensor size = at::ones({3});
  const Tensor range = matrix({0, 0, 0, 2, 1, 1}, 1).flatten();
  const Tensor cells = at::zeros({1, 3}, at::kInt);
  voxops::mmcv::dynamic_voxelize_forward(points, size, range, cells, 3);
  expect("dynamic_voxelize_forward", cells, {0, 0, 1});

  const Tensor found = at::zeros({}, at::kLong);
  voxops::mmcv::hard_voxelize_forward(points, size, range, at::zeros({1, 1, 3}), cells,
                                      at::zeros({1}, at::kInt), found, 1, 1, 3, true);
  expect("hard_voxelize_forward", found, {1});

  const std::vector<Tensor> sums =
      voxops::mmcv::dynamic_point_to_voxel_forward(points, cells, "sum");
  const Tensor grad = at::zeros({1, 3});
  voxops::mmcv::dynamic_point_to_voxel_backward(grad, sums[0], points, sums[0], sums[2], sums[3],
                                                "sum");
  expect("dynamic_point_to_voxel", grad, {1.5, 0.5, 0.5});
}

void check_backends() {
  const auto [name, state, reason, path, impls] = voxops::load_backend("cpu");
  TORCH_CHECK(name == "cpu" && state == voxops::BackendState::loaded && !impls.empty());
  TORCH_CHECK(!voxops::backends().empty());
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  check_points();
  check_manager();
  check_sparse_operators();
  check_images();
  check_mmcv_points();
  check_backends();
  std::cout << "every result is right\n";
}
