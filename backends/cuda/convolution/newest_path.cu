#include "convolution/arguments.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// The limit on its threads tells the host whether Hopper's own code was loaded. The versions in
/// its attributes are the same for that as for code that the driver has compiled from PTX.
constexpr int kHoppersMark = 2 * kWarpSize;
__global__ __launch_bounds__(kIsHoppersOwn ? kHoppersMark : kWarpSize) void probe() {}

}  // namespace

// The device's compute capability does not settle this, since it may be running code that was built
// for an older one. The attributes of any kernel of this library tell which code was loaded.
Path newest_path(const Context& context) {
  static OncePerDevice known;
  const int architecture = known.get(context, [&] {
    cudaFuncAttributes attributes{};
    context.check(cudaFuncGetAttributes(&attributes, probe), "convolution");
    const bool is_hoppers_own = attributes.maxThreadsPerBlock == kHoppersMark;
    return is_hoppers_own ? 90 : std::min(attributes.ptxVersion, 80);
  });
  if (architecture == 90) {
    return Path::wgmma;
  }
  return architecture == 80 ? Path::mma : Path::fma;
}

}  // namespace voxops::cuda
