#include "voxops/registry/device_check.h"

#include <c10/util/Exception.h>

namespace voxops::registry {

void CommonDevice::fail_no_tensor() const {
  C10_THROW_ERROR(Error, c10::str(impl_, ": no argument is a defined tensor"));
}

void CommonDevice::fail_mismatch(c10::Device expected, c10::Device found) const {
  C10_THROW_ERROR(Error, c10::str(impl_, ": at argument ", position_,
                                  ", inconsistent device: ", found, " vs ", expected));
}

}  // namespace voxops::registry
