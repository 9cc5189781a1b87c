#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <tuple>

#include "voxops/ops/coordinates/kernel_region.h"

namespace voxops {

/// Names a set of coordinates in a CoordinateManager. Keys compare by stride and id alone.
struct CoordinateMapKey {
  Axes tensor_stride;  ///< all 0 for an origin map
  std::string id{};
  uint64_t issuer = 0;  ///< the manager that gave it out, or 0 for a key made by name

  auto name() const { return std::tie(tensor_stride, id); }
  bool operator==(const CoordinateMapKey& other) const { return name() == other.name(); }
  bool operator<(const CoordinateMapKey& other) const { return name() < other.name(); }

  friend std::ostream& operator<<(std::ostream& stream, const CoordinateMapKey& key) {
    return stream << "CoordinateMapKey(" << c10::IntArrayRef(key.tensor_stride) << ", '" << key.id
                  << "')";
  }
};

}  // namespace voxops
