#include <ATen/Context.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "convolution/tensors.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

/// In the order of Path.
constexpr std::array<std::string_view, 4> kPathNames{"direct", "fma", "mma", "wgmma"};

std::optional<Path> forced_path() {
  const char* name = std::getenv("VOXOPS_CUDA_CONVOLUTION");
  if (name == nullptr || *name == '\0') {
    return std::nullopt;
  }
  // The search skips "direct", which only the shape of the groups can choose.
  const auto* found = std::find(kPathNames.begin() + 1, kPathNames.end(), name);
  TORCH_CHECK(found != kPathNames.end(), "VOXOPS_CUDA_CONVOLUTION must be fma, mma or wgmma, got '",
              name, "'");
  return static_cast<Path>(found - kPathNames.begin());
}

bool suits_tensor_cores(FloatType type) {
  if (type != FloatType::float32) {
    return type != FloatType::float64;
  }
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
         at::Float32Precision::TF32;
}

std::string convolution_path(const at::Tensor& weight) {
  return std::string(kPathNames.at(static_cast<size_t>(choose_path(Context(), weight))));
}

}  // namespace

Path choose_path(const Context& context, FloatType type, int64_t groups, int64_t inputs,
                 int64_t outputs) {
  if (has_narrow_groups(groups, inputs, outputs)) {
    return Path::direct;
  }
  const Path newest = suits_tensor_cores(type) ? newest_path(context) : Path::fma;
  // The narrowest tile of wgmma has 64 columns, and that of mma 32.
  const Path preferred = outputs <= 32 ? Path::mma : Path::wgmma;
  return std::min(newest, forced_path().value_or(preferred));
}

REGISTER_DEVICE_IMPL(convolution_path_impl, CUDA, convolution_path);

}  // namespace voxops::cuda
