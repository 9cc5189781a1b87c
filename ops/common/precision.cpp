#include "voxops/ops/common/precision.h"

#include <ATen/ops/ones.h>

#include <unordered_map>

#include "voxops/registry/device_table.h"

namespace voxops {
namespace {

/// Torch has no query that all its devices answer, so this tries a small kernel.
bool can_fill_float64(c10::Device device) {
  const c10::impl::ExcludeDispatchKeyGuard untraced(registry::kTracingKeys);
  try {
    return at::ones({1}, at::device(device).dtype(at::kDouble)).defined();
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

bool detail::has_float64(c10::Device device) {
  if (device.is_cpu() || device.is_cuda()) {
    return true;
  }
  thread_local std::unordered_map<c10::Device, bool> known;
  if (!known.contains(device)) {
    known.emplace(device, can_fill_float64(device));
  }
  return known.at(device);
}

}  // namespace voxops
