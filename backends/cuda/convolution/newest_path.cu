#include "convolution/arguments.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

__global__ void probe() {}

}  // namespace

// The device's compute capability does not settle this, since it may be running code that was built
// for an older one. The attributes of any kernel of this library tell which code was loaded.
Path newest_path(const Context& context) {
  static OncePerDevice known;
  const int architecture = known.get(context, [&] {
    cudaFuncAttributes attributes{};
    context.check(cudaFuncGetAttributes(&attributes, probe), "convolution");
    const bool is_hoppers_own = attributes.ptxVersion == 90 && attributes.binaryVersion == 90;
    return is_hoppers_own ? 90 : std::min(attributes.ptxVersion, 80);
  });
  if (architecture == 90) {
    return Path::wgmma;
  }
  return architecture == 80 ? Path::mma : Path::fma;
}

}  // namespace voxops::cuda
