// Runs the kernel cases on one backend, or says why they cannot run here.

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <gtest/gtest.h>

#include <iostream>

#include "support.h"
#include "voxops/registry/backends.h"

c10::Device voxops::test::device() {
  return {c10::Device(VOXOPS_TESTED_BACKEND).type(), -1};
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
  voxops::load_backend(VOXOPS_TESTED_BACKEND);
  if (!device_is_visible()) {
    return skip("no such device is visible");
  }
  return RUN_ALL_TESTS();
}
