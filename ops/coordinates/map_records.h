#pragma once

// Maps without their caches, as they are saved and moved.

#include <vector>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/ops/coordinates/map_store.h"
#include "voxops/registry/export.h"

namespace voxops::detail {

using Records = std::vector<CoordinateManager::Record>;

/// `maps` must be oldest first, and hold the source and the root of each.
Records records_of(const std::vector<MapRef>& maps);

/// What a saved manager holds: the maps that it keeps.
VOXOPS_API Records kept_records(const MapStore& store);

/// What a saved key adds to that: the map that it holds, and those that this may return to. A kept
/// map stands among them by name, with no coordinates.
VOXOPS_API Records held_records(const CoordinateMapKey& key);

/// Adds the maps that the store lacks, and returns all that the records name. With `keep` the
/// records are a saved manager's: all their maps are new, and the store keeps them. Without it they
/// are a saved key's, and a map that the store has already must have the same rows.
VOXOPS_API std::vector<MapRef> restore(MapStore& store, int64_t dimension, const Records& records,
                                       bool keep);

}  // namespace voxops::detail
