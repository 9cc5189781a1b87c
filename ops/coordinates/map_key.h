#pragma once

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <tuple>
#include <utility>

#include "voxops/ops/coordinates/kernel_region.h"

namespace voxops {

/// The serial number of the manager that gave out a key, or 0 for a key made by name.
class KeyIssuer {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  KeyIssuer(uint64_t serial = 0, std::shared_ptr<void> map = nullptr)
      : serial_(serial), map_(std::move(map)) {}
  operator uint64_t() const { return serial_; }  // NOLINT(google-explicit-constructor)

  /// The map, if it lives only as long as its keys. Its type is private.
  const std::shared_ptr<void>& held_map() const { return map_; }

 private:
  uint64_t serial_;
  std::shared_ptr<void> map_;
};

/// Names a set of coordinates in a CoordinateManager. Keys compare by stride and id alone.
struct CoordinateMapKey {
  Axes tensor_stride;  ///< all 0 for an origin map
  std::string id{};
  KeyIssuer issuer{};

  auto name() const { return std::tie(tensor_stride, id); }
  bool operator==(const CoordinateMapKey& other) const { return name() == other.name(); }
  bool operator<(const CoordinateMapKey& other) const { return name() < other.name(); }

  friend std::ostream& operator<<(std::ostream& stream, const CoordinateMapKey& key) {
    return stream << "CoordinateMapKey(" << c10::IntArrayRef(key.tensor_stride) << ", '" << key.id
                  << "')";
  }
};

}  // namespace voxops
