#include "voxops/ops/coordinates/map_records.h"

#include <algorithm>

#include "voxops/ops/coordinates/coordinate_sets.h"

namespace voxops::detail {
namespace {

/// Appends the maps that striding derives from the root of `map`, and that root.
void add_relatives(const Map& map, std::vector<MapRef>& maps) {
  const auto lock = lock_caches();
  for (const Map& other : map.family->maps) {
    if (other.root == map.root) {
      maps.push_back(hold(other));
    }
  }
}

void check_record(const CoordinateManager::Record& record, int64_t place, int64_t dimension) {
  const Axes& stride = record.key.tensor_stride;
  const bool is_origin = stride == Axes(dimension, 0);
  const bool is_strided = record.root >= 0 && record.root < place;
  TORCH_CHECK((is_origin || stride == per_axis("tensor_stride", stride, dimension)) &&
                  record.source < place && record.root <= place &&
                  (!is_strided || record.source >= 0),
              "CoordinateManager: the record of ", record.key, " is damaged");
}

}  // namespace

Records records_of(const std::vector<MapRef>& maps) {
  const auto place_of = [&](const Map* map) -> int64_t {
    if (map == nullptr) {
      return -1;
    }
    const auto found = std::ranges::lower_bound(maps, map->number, {}, &Map::number);
    return found != maps.end() && found->get() == map ? found - maps.begin() : -1;
  };
  Records records;
  for (const MapRef& map : maps) {
    records.push_back({.key = map->key,
                       .coords = map->coords(),
                       .source = place_of(map->source),
                       .root = place_of(map->root)});
  }
  return records;
}

Records kept_records(const MapStore& store) {
  std::vector<MapRef> maps = store.all();
  std::erase_if(maps, [](const MapRef& map) { return !map->family->is_kept; });
  return records_of(maps);
}

Records held_records(const CoordinateMapKey& key) {
  const auto* map = static_cast<const Map*>(key.issuer.held_map().get());
  std::vector<MapRef> maps;
  for (; map != nullptr && !map->family->is_kept; map = map->root->source) {
    add_relatives(*map, maps);
  }
  const bool ends_at_kept_map = map != nullptr && !maps.empty();
  if (ends_at_kept_map) {
    maps.push_back(hold(*map));
  }
  std::ranges::sort(maps, {}, &Map::number);
  Records records = records_of(maps);
  if (ends_at_kept_map) {  // It is the oldest, since all the others derive from it.
    records.front() = {.key = map->key, .coords = {}};
  }
  return records;
}

std::vector<MapRef> restore(MapStore& store, int64_t dimension, const Records& records, bool keep) {
  const MakingForCache making;
  std::vector<MapRef> maps;
  for (const CoordinateManager::Record& record : records) {
    const int64_t place = std::ssize(maps);
    check_record(record, place, dimension);
    const CoordinateMapKey name{record.key.tensor_stride, record.key.id};
    if (!keep && !record.coords.defined()) {
      maps.push_back(store.at(name));
      continue;
    }
    const at::Tensor coords = checked_coordinates(record.coords, dimension);
    store.check_belongs("coordinates", coords);
    if (const MapRef known = store.named(name)) {
      TORCH_CHECK(!keep, "CoordinateManager: the record of ", name, " is damaged");
      TORCH_CHECK(known->coords().equal(coords), name, " belongs to another coordinate manager");
      maps.push_back(known);
      continue;
    }
    const bool is_strided = record.root >= 0 && record.root < place;
    maps.push_back(store.add({.name = name,
                              .coords = coords.clone(at::MemoryFormat::Contiguous),
                              .source = record.source < 0 ? nullptr : maps[record.source].get(),
                              .tie = is_strided ? MapStore::Tie::strided : MapStore::Tie::separate,
                              .is_kept = keep,
                              .is_on_grid = is_strided}));
  }
  return maps;
}

}  // namespace voxops::detail
