#include "voxops/ops/coordinates/map_store.h"

#include <algorithm>
#include <string>
#include <utility>

#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/common/tracing.h"

namespace voxops::detail {
namespace {

std::atomic<uint64_t> stores_made = 0;

template <class Index, class Name>
MapRef find_in(const Index& index, const Name& name) {
  const auto found = index.find(name);
  return found == index.end() ? nullptr : found->second.lock();
}

/// Points `entry` to the map, unless it names a living one.
void fill_if_free(std::weak_ptr<const Map>& entry, const MapRef& map) {
  if (entry.expired()) {
    entry = map;
  }
}

void check_not_mixed(bool maps_are_real, const at::Tensor& tensor) {
  TORCH_CHECK(is_real(tensor) == maps_are_real,
              "a coordinate manager cannot hold both real and traced tensors. To export a network, "
              "pass it features and coordinates, and build the SparseTensor inside its forward.");
}

/// The family that is likely to die first. Were a table kept by the other, a long-lived map would
/// collect one for each map that it ever met.
MapFamily& shorter_lived(const Map& one, const Map& other) {
  if (one.family->is_kept != other.family->is_kept) {
    return *(one.family->is_kept ? other : one).family;
  }
  return *(one.root->number > other.root->number ? one : other).family;
}

}  // namespace

Recipe Recipe::striding(int64_t root, const Axes& tensor_stride) {
  return {.step = Step::stride,
          .first = root,
          .geometry = {tensor_stride.begin(), tensor_stride.end()}};
}

Recipe Recipe::between(Step step, const Map& fine, const Map& coarse, const Axes& cell) {
  return {.step = step,
          .first = fine.number,
          .second = coarse.number,
          .geometry = {cell.begin(), cell.end()}};
}

Recipe Recipe::table(const Map& fine, const Map& coarse, const std::vector<int32_t>& offsets,
                     bool reversed) {
  return {.step = reversed ? Step::reverse_table : Step::table,
          .first = fine.number,
          .second = coarse.number,
          .geometry = offsets};
}

const Map* nearest_finer(const Map* relative, const Axes& tensor_stride) {
  if (tensor_stride[0] == 0) {
    return nullptr;
  }
  while (relative != nullptr && relative->root->source != nullptr &&
         !relative->root->is_finer_than(tensor_stride)) {
    relative = relative->root->source;
  }
  return relative;
}

MapStore::MapStore() : serial_(++stores_made) {}

MapRef MapStore::add(NewMap wanted) {
  check_belongs("coordinates", wanted.coords);
  const Kind kind{.device = wanted.coords.device(), .is_real = is_real(wanted.coords)};
  const Axes& stride = wanted.name.tensor_stride;
  const bool is_on_grid = wanted.is_on_grid || std::ranges::max(stride) <= 1;
  CachedTensors rows({std::move(wanted.coords)});
  const auto family = wanted.tie == Tie::separate ? std::make_shared<MapFamily>()
                                                  : wanted.source->family->shared_from_this();
  const Map* source =
      wanted.tie == Tie::strided ? wanted.source : nearest_finer(wanted.source, stride);
  if (wanted.tie == Tie::separate && source != nullptr) {
    family->upstream = hold(*source);
  }
  const auto lock = lock_caches();
  if (MapRef earlier = wanted.recipe ? find_in(derived_, *wanted.recipe) : nullptr) {
    return earlier;
  }
  forget_dead_maps();
  kind_ = kind;
  const int64_t number = maps_made_++;
  CoordinateMapKey name{stride, wanted.name.id};
  for (int64_t suffix = number; !names_[name].expired(); ++suffix) {
    name.id = "map" + std::to_string(suffix);
  }
  Map& map = family->maps.emplace_back(Map{.key = name,
                                           .number = number,
                                           .rows = std::move(rows),
                                           .family = family.get(),
                                           .root = nullptr,
                                           .source = source,
                                           .is_on_grid = is_on_grid,
                                           .extent = std::move(wanted.extent)});
  map.root = wanted.tie == Tie::strided ? wanted.source->root : &map;
  MapRef added = hold(map);
  names_[name] = added;
  fill_if_free(derived_[Recipe::striding(map.root->number, stride)], added);
  if (wanted.recipe) {
    derived_[*wanted.recipe] = added;
  }
  if (wanted.is_kept || name.id.empty()) {
    keep(map);
  }
  return added;
}

void MapStore::keep(const Map& map) {
  for (const Map* kept = &map; kept != nullptr && !kept->family->is_kept;
       kept = kept->family->upstream.get()) {
    kept->family->is_kept = true;
    kept_.push_back(hold(*kept));
  }
}

/// Runs only when the indices have doubled, so that adding a map takes constant time on average.
void MapStore::forget_dead_maps() {
  constexpr size_t kFewEntries = 32;
  if (names_.size() + derived_.size() >= std::max(forget_at_, kFewEntries)) {
    const auto is_dead = [](const auto& entry) { return entry.second.expired(); };
    std::erase_if(names_, is_dead);
    std::erase_if(derived_, is_dead);
    forget_at_ = 2 * (names_.size() + derived_.size());
  }
}

void MapStore::remember(const Recipe& recipe, const MapRef& map) {
  const auto lock = lock_caches();
  derived_[recipe] = map;
}

void MapStore::remember_origin(const Map& map, const MapRef& origin) {
  const auto lock = lock_caches();
  derived_[{.step = Recipe::Step::origin, .first = map.number}] = origin;
  if (origin->family != map.family) {
    map.family->origins.push_back(origin);
  }
}

MapRef MapStore::at(const CoordinateMapKey& key) const {
  TORCH_CHECK(key.issuer == 0 || key.issuer == serial_, key,
              " belongs to another coordinate manager");
  MapRef map = named(key);
  TORCH_CHECK(map, "the coordinate manager has no map for ", key);
  return map;
}

MapRef MapStore::named(const CoordinateMapKey& name) const {
  const auto lock = lock_caches();
  return find_in(names_, name);
}

MapRef MapStore::derived(const Recipe& recipe) const {
  const auto lock = lock_caches();
  return find_in(derived_, recipe);
}

MapRef MapStore::strided(const Map& relative, const Axes& tensor_stride) const {
  return derived(Recipe::striding(relative.root->number, tensor_stride));
}

std::vector<MapRef> MapStore::derived_with_any_identity(const Recipe& recipe) const {
  const Recipe lowest{.step = recipe.step, .first = recipe.first, .second = recipe.second};
  const Recipe beyond{.step = recipe.step, .first = recipe.first, .second = recipe.second + 1};
  std::vector<MapRef> maps;
  const auto lock = lock_caches();
  const auto end = derived_.lower_bound(beyond);
  for (auto entry = derived_.lower_bound(lowest); entry != end; ++entry) {
    if (MapRef map = entry->first.geometry == recipe.geometry ? entry->second.lock() : nullptr) {
      maps.push_back(std::move(map));
    }
  }
  return maps;
}

std::vector<MapRef> MapStore::all() const {
  std::vector<MapRef> maps;
  {
    const auto lock = lock_caches();
    for (const auto& [name, entry] : names_) {
      if (MapRef map = entry.lock()) {
        maps.push_back(std::move(map));
      }
    }
  }
  std::ranges::sort(maps, {}, &Map::number);
  return maps;
}

CoordinateMapKey MapStore::key_of(const MapRef& map) const {
  const auto held = map->family->is_kept ? nullptr : std::const_pointer_cast<Map>(map);
  return {.tensor_stride = map->key.tensor_stride, .id = map->key.id, .issuer = {serial_, held}};
}

Tensors MapStore::cached(const Map& one, const Map& other, const Recipe& recipe,
                         c10::function_ref<Tensors()> make) const {
  std::map<Recipe, CachedTensors>& cache = shorter_lived(one, other).tensors;
  auto lock = lock_caches();
  if (const auto found = cache.find(recipe); found != cache.end()) {
    lock.unlock();
    return found->second.read();
  }
  lock.unlock();

  const MakingForCache making;
  CachedTensors made(make());
  for (const at::Tensor& tensor : made.peek()) {
    check_not_mixed(is_real(one.rows.peek().front()), tensor);
  }
  if (is_capturing(made.peek().front())) {
    return made.peek();
  }
  lock.lock();
  const CachedTensors& winner = cache.try_emplace(recipe, std::move(made)).first->second;
  lock.unlock();
  return winner.read();
}

void MapStore::check_belongs(const char* name, const at::Tensor& tensor) const {
  auto lock = lock_caches();
  const std::optional<Kind> kind = kind_;
  lock.unlock();
  if (!kind) {
    return;
  }
  TORCH_CHECK(tensor.device() == kind->device, name, " must be on their manager's device (",
              kind->device, "), got ", tensor.device());
  check_not_mixed(kind->is_real, tensor);
}

}  // namespace voxops::detail
