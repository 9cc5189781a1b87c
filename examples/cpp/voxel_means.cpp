// Averages the intensity of each voxel's points, and differentiates that.
//
// Usage: voxel_means [DEVICE]

#include <ATen/ops/tensor.h>
#include <voxops/ops/voxops.h>

#include <iostream>

namespace {

void print(const char* name, const at::Tensor& tensor) {
  const at::Tensor values = tensor.detach().to(at::kCPU, at::kFloat).contiguous();
  std::cout << name << ": " << at::ArrayRef(values.const_data_ptr<float>(), values.numel()) << '\n';
}

void run(c10::Device device) {
  const at::Tensor points = at::tensor({0.2F, 0.3F, 0.1F,  //
                                        1.5F, 0.5F, 0.5F,  //
                                        0.8F, 0.9F, 0.4F,  //
                                        9.0F, 0.0F, 0.0F})
                                .view({4, 3})
                                .to(device);
  const at::Tensor intensity =
      at::tensor({1.0F, 5.0F, 3.0F, 7.0F}).view({4, 1}).to(device).requires_grad_();

  const at::Tensor cells = voxops::dynamic_voxelize(points, 1.0, {0, 0, 0, 2, 2, 2});
  const voxops::Scattered means = voxops::dynamic_scatter(intensity, cells, "mean");
  means.features.sum().backward();

  print("voxels", means.coords);
  print("means", means.features);
  print("gradient", intensity.grad());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(c10::Device(argc > 1 ? argv[1] : "cpu"));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
