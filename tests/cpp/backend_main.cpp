// Runs the kernel cases on one backend, or says why they cannot run here.

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>

#include "support.h"
#include "voxops/registry/backends.h"

// A backend that serves any device is tested on the simulated one, which has no kernels.
constexpr const char* kBareDevice = "sim";
constexpr const char* kBareRuntime = "sim_runtime";

c10::Device voxops::test::device() {
  static const c10::Device kDevice(
      serves_any_device(VOXOPS_TESTED_BACKEND) ? kBareDevice : VOXOPS_TESTED_BACKEND);
  return kDevice;
}

namespace {

constexpr int kSkipped = 77;

int skip(const std::string& reason) {
  std::cout << "Skipped the " VOXOPS_TESTED_BACKEND " tests: " << reason << '\n';
  return kSkipped;
}

bool device_is_visible() {
  try {
    return c10::impl::getDeviceGuardImpl(voxops::test::device().type())->deviceCount() > 0;
  } catch (const c10::Error&) {
    return false;  // Torch does not know the device without its vendor's runtime.
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  testing::InitGoogleTest(&argc, argv);
  for (const voxops::Backend& backend : voxops::backends()) {
    if (backend.name == VOXOPS_TESTED_BACKEND && backend.state == voxops::BackendState::not_built) {
      return skip(backend.reason);
    }
  }
  if (!voxops::serves_any_device(VOXOPS_TESTED_BACKEND)) {
    voxops::load_backend(VOXOPS_TESTED_BACKEND);
  } else if (std::ranges::count(voxops::backends(), kBareRuntime, &voxops::Backend::name) > 0) {
    voxops::load_backend(kBareRuntime);
    voxops::load_backend_for(VOXOPS_TESTED_BACKEND, voxops::test::device().type());
  } else {
    return skip("the simulated device is not built");
  }
  if (!device_is_visible()) {
    return skip("no such device is visible");
  }
  return RUN_ALL_TESTS();
}
