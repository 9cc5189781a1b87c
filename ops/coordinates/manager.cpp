// The manager's maps. Its tables are in manager_tables.cpp.

#include "voxops/ops/coordinates/manager.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/tracing.h"
#include "voxops/ops/coordinates/coordinate_sets.h"
#include "voxops/ops/coordinates/map_records.h"
#include "voxops/ops/coordinates/map_store.h"

namespace voxops {
namespace {

using at::Tensor;
using detail::MakingForCache;
using detail::Map;
using detail::MapRef;
using detail::MapStore;
using detail::Recipe;
using detail::Tensors;
using Key = CoordinateMapKey;
using Step = Recipe::Step;

/// Adds a map that `given`, a caller's tensor, selects for the map `wanted.source`. If a living map
/// was derived in this way and has the same rows, that is returned instead.
///
/// Traced tensors have no values to compare, so they count as equal if they are one unchanged
/// tensor.
MapRef add_or_share(MapStore& store, Step step, const Tensor& given, MapStore::NewMap wanted) {
  const Axes& stride = wanted.name.tensor_stride;
  Recipe recipe{
      .step = step, .first = wanted.source->number, .geometry = {stride.begin(), stride.end()}};
  if (!detail::is_real(wanted.coords)) {
    recipe.second = given.is_inference() ? 0 : given._version();
    recipe.identity = reinterpret_cast<uintptr_t>(given.unsafeGetTensorImpl());
    if (MapRef earlier = store.derived(recipe)) {
      return earlier;
    }
    MapRef added = store.add(std::move(wanted));
    store.remember(recipe, added);
    // Holding the tensor keeps any other from taking its address.
    store.cached(*added, *added, recipe, [&] { return Tensors{added->coords(), given}; });
    return added;
  }
  // Several living maps may have this number of rows, so each is remembered under its own identity.
  recipe.second = wanted.coords.size(0);
  for (const MapRef& earlier : store.derived_with_any_identity(recipe)) {
    if (earlier->coords().equal(wanted.coords)) {
      return earlier;
    }
  }
  MapRef added = store.add(std::move(wanted));
  recipe.identity = added->number;
  store.remember(recipe, added);
  return added;
}

/// The oldest origin map with these rows, or a new one. Traced rows cannot be compared.
MapRef origin_with(MapStore& store, const Tensor& coords) {
  const Key name{Axes(coords.sym_size(1).expect_int() - 1, 0)};
  for (const MapRef& map : detail::is_real(coords) ? store.all() : std::vector<MapRef>()) {
    if (map->key.tensor_stride == name.tensor_stride && map->coords().equal(coords)) {
      return map;
    }
  }
  return store.add({.name = name, .coords = coords});
}

/// The input that a union returns to through a transposed layer: one that has finer rows to offer,
/// and among those the one with the oldest history.
const Map* source_of_union(const std::vector<MapRef>& inputs, const Axes& stride) {
  const auto rank = [&](const MapRef& input) {
    const Map* relative = detail::nearest_finer(input.get(), stride);
    const bool has_finer_rows = relative != nullptr && relative->root->is_finer_than(stride);
    while (relative != nullptr && relative->source != nullptr) {
      relative = relative->source;
    }
    return std::pair(!has_finer_rows, relative != nullptr ? relative->number : 0);
  };
  return std::ranges::min_element(inputs, {}, rank)->get();
}

}  // namespace

CoordinateManager::CoordinateManager(int64_t dimension)
    : dimension_(dimension), store_(std::make_unique<MapStore>()) {
  TORCH_CHECK(dimension >= 1 && dimension <= kMaxDimensions, "coordinates must have from 1 to ",
              kMaxDimensions, " spatial dimensions after the sample column, got ", dimension);
}

CoordinateManager::CoordinateManager(int64_t dimension, const std::vector<Record>& records)
    : CoordinateManager(dimension) {
  detail::restore(*store_, dimension, records, /*keep=*/true);
}

CoordinateManager::~CoordinateManager() = default;

std::vector<CoordinateManager::Record> CoordinateManager::records() const {
  const std::vector<MapRef> maps = store_->all();
  std::vector<Record> records = detail::records_of(maps);
  for (size_t place = 0; place < maps.size(); ++place) {
    records[place].key = store_->key_of(maps[place]);
  }
  return records;
}

Tensor CoordinateManager::checked(const Tensor& coords) const {
  detail::check_dense("CoordinateManager", "coordinates", coords);
  detail::refuse_recorded_sizes(coords);
  Tensor rows = detail::checked_coordinates(coords, dimension_);
  store_->check_belongs("coordinates", rows);
  return rows;
}

Key CoordinateManager::resolve(const Key& key) const {
  return store_->key_of(store_->at(key));
}

Tensor CoordinateManager::coordinates(const Key& key) const {
  return store_->at(key)->coords();
}

void CoordinateManager::check_features(const char* op, const char* name, const Key& key,
                                       const Tensor& features) const {
  const MapRef map = store_->at(key);
  const Argument rows(op, "their coordinate map", map->rows.peek().front());
  Argument(op, name, features).dims(2).floating().same_rows(rows).same_device(rows);
}

Axes CoordinateManager::coarser_stride(const Key& key, at::IntArrayRef stride) const {
  store_->at(key)->check_has_grid();
  Axes result = per_axis("stride", stride, dimension_);
  std::ranges::transform(result, key.tensor_stride, result.begin(), std::multiplies{});
  return per_axis("stride times the tensor stride", result, dimension_);
}

Axes CoordinateManager::finer_stride(const Key& key, at::IntArrayRef stride) const {
  store_->at(key)->check_has_grid();
  Axes result = per_axis("stride", stride, dimension_);
  for (int64_t axis = 0; axis < dimension_; ++axis) {
    TORCH_CHECK(key.tensor_stride[axis] % result[axis] == 0, "stride ", stride,
                " must divide the tensor stride ", at::IntArrayRef(key.tensor_stride));
    result[axis] = key.tensor_stride[axis] / result[axis];
  }
  return result;
}

CoordinateManager::Inserted CoordinateManager::insert_distinct(const Tensor& coords,
                                                               at::IntArrayRef tensor_stride,
                                                               const std::string& id,
                                                               bool is_kept) {
  const MakingForCache making;
  const Key name{per_axis("tensor_stride", tensor_stride, dimension_), id};
  const auto [rows, index, inverse] = detail::distinct(checked(coords));
  const MapRef map = store_->add({.name = name, .coords = rows, .is_kept = is_kept});
  return {.key = store_->key_of(map), .index = index, .inverse = inverse};
}

CoordinateManager::Inserted CoordinateManager::insert(const Tensor& coords,
                                                      at::IntArrayRef tensor_stride,
                                                      const std::string& id) {
  return insert_distinct(coords, tensor_stride, id, /*is_kept=*/true);
}

CoordinateManager::Inserted CoordinateManager::insert_temporary(const Tensor& coords,
                                                                at::IntArrayRef tensor_stride,
                                                                const std::string& id) {
  return insert_distinct(coords, tensor_stride, id, /*is_kept=*/false);
}

Key CoordinateManager::insert_target(const Key& input, const Tensor& coords,
                                     at::IntArrayRef tensor_stride) {
  const MakingForCache making;
  const MapRef source = store_->at(input);
  const Key name{per_axis("tensor_stride", tensor_stride, dimension_), "target"};
  const Tensor rows = std::get<0>(detail::distinct(checked(coords)));
  return store_->key_of(add_or_share(*store_, Step::target, coords,
                                     {.name = name, .coords = rows, .source = source.get()}));
}

Key CoordinateManager::stride(const Key& key, at::IntArrayRef stride, const std::string& id) {
  const MapRef fine = store_->at(key);
  const Key name{coarser_stride(key, stride), id.empty() ? key.id : id};
  if (const MapRef named = store_->named(name); named && named->root == fine->root) {
    return store_->key_of(named);
  }
  if (const MapRef known = id.empty() ? store_->strided(*fine, name.tensor_stride) : nullptr) {
    return store_->key_of(known);
  }
  const MakingForCache making;
  const detail::Merged cells = detail::coarsen(fine->coords(), name.tensor_stride);
  const Recipe unnamed = Recipe::striding(fine->root->number, name.tensor_stride);
  const MapRef coarse = store_->add({.name = name,
                                     .coords = cells.coords,
                                     .source = fine.get(),
                                     .tie = MapStore::Tie::strided,
                                     .is_kept = !id.empty(),
                                     .is_on_grid = true,
                                     .recipe = id.empty() ? std::optional(unnamed) : std::nullopt});
  // Pooling needs each row's parent, which would otherwise take a search.
  store_->cached(*fine, *coarse, Recipe::between(Step::parents, *fine, *coarse, name.tensor_stride),
                 [&] { return Tensors{cells.inverse}; });
  return store_->key_of(coarse);
}

std::optional<Key> CoordinateManager::finer(const Key& key, at::IntArrayRef stride) const {
  const Key name{finer_stride(key, stride)};
  const MapRef start = store_->at(key);
  for (const Map* map = start.get(); map != nullptr; map = map->source) {
    const bool matches = map->key.tensor_stride == name.tensor_stride;
    if (const MapRef found = matches ? hold(*map) : store_->strided(*map, name.tensor_stride)) {
      return store_->key_of(found);
    }
  }
  const MapRef named = store_->named(name);
  return named ? std::optional(store_->key_of(named)) : std::nullopt;
}

Key CoordinateManager::expand(const Key& key, const KernelRegion& region, at::IntArrayRef stride,
                              bool transposed) {
  return expand_with(key, region, {.stride = stride.vec(), .transposed = transposed});
}

Key CoordinateManager::expand_with(const Key& key, const KernelRegion& region,
                                   const Expansion& expansion) {
  const auto& [stride, transposed, extent, with_table] = expansion;
  const MapRef map = store_->at(key);
  const Axes result = transposed ? finer_stride(key, stride) : coarser_stride(key, stride);
  const std::vector<int32_t> offsets = region.offsets(transposed ? result : key.tensor_stride);
  Recipe recipe{.step = transposed ? Step::expand_transposed : Step::expand,
                .first = map->number,
                .second = std::ssize(extent),
                .geometry = offsets};
  recipe.geometry.insert(recipe.geometry.end(), result.begin(), result.end());
  for (const int64_t end : extent) {
    recipe.geometry.push_back(static_cast<int32_t>(end - 1));
  }
  if (const MapRef known = store_->derived(recipe)) {
    return store_->key_of(known);
  }

  const MakingForCache making;
  std::vector<int32_t> moves = offsets;
  if (!transposed) {
    std::ranges::transform(moves, moves.begin(), std::negate{});
  }
  const std::tuple<Tensor, Tensor> dilated =
      detail::dilate(map->coords(), moves, transposed ? Axes{1} : result, extent, with_table);
  const bool is_clipped = !extent.empty();
  const MapRef expanded =
      store_->add({.name = {result, is_clipped ? "clipped" : ""},
                   .coords = std::get<0>(dilated),
                   .source = is_clipped ? nullptr : map.get(),
                   .tie = is_clipped ? MapStore::Tie::separate : MapStore::Tie::expanded,
                   .is_on_grid = !transposed || map->is_on_grid,
                   .extent = extent,
                   .recipe = recipe});
  if (with_table) {
    const Map& fine = transposed ? *expanded : *map;
    const Map& coarse = transposed ? *map : *expanded;
    store_->cached(fine, coarse, Recipe::table(fine, coarse, offsets, /*reversed=*/transposed),
                   [&] { return Tensors{std::get<1>(dilated)}; });
  }
  return store_->key_of(expanded);
}

Key CoordinateManager::detach(const Key& key) {
  const MapRef map = store_->at(key);
  return store_->key_of(store_->add({.name = {key.tensor_stride, "detached"},
                                     .coords = map->coords(),
                                     .is_on_grid = map->is_on_grid,
                                     .extent = map->extent}));
}

Key CoordinateManager::unstride(const Key& key, const KernelRegion& region, at::IntArrayRef stride,
                                bool generate) {
  const std::optional<Key> known = generate ? std::nullopt : finer(key, stride);
  return known ? *known : expand(key, region, stride, /*transposed=*/true);
}

CoordinateManager::Origin CoordinateManager::origin(const Key& key) {
  const MapRef map = store_->at(key);
  const Tensors samples =
      store_->cached(*map, *map, {.step = Step::samples, .first = map->number}, [&] {
        const detail::Merged found = detail::origins(map->coords());
        // Striding loses no sample, which is all that is known of traced rows.
        const bool asks_root = !detail::is_real(found.coords) && map->root != map.get();
        const MapRef shared =
            asks_root ? store_->at(origin(map->root->key).key) : origin_with(*store_, found.coords);
        store_->remember_origin(*map, shared);
        const Grouping grouping = detail::group_by_index(shared->coords(), found.inverse);
        return Tensors{grouping.point_to_voxel(), grouping.order(), grouping.offsets()};
      });
  const MapRef shared = store_->derived({.step = Step::origin, .first = map->number});
  return {.key = store_->key_of(shared),
          .samples = {Grouping::Trusted{}, shared->coords(), samples[0], samples[1], samples[2]}};
}

Key CoordinateManager::origin() {
  const MakingForCache making;
  std::vector<Tensor> sets;
  for (const MapRef& map : store_->all()) {
    if (map->root == map.get()) {  // A strided map has no sample of its own.
      sets.push_back(detail::origins(map->coords()).coords);
    }
  }
  TORCH_CHECK(!sets.empty(), "origin: the coordinate manager has no map");
  return store_->key_of(origin_with(*store_, detail::unite(sets).coords));
}

Key CoordinateManager::origin_of(const Tensor& coords) {
  const MakingForCache making;
  return store_->key_of(origin_with(*store_, detail::origins(checked(coords)).coords));
}

CoordinateManager::Union CoordinateManager::unite(const std::vector<Key>& keys) {
  TORCH_CHECK(!keys.empty(), "union: keys must not be empty");
  Key name{Axes(dimension_, 0), "union"};
  Recipe recipe{.step = Step::unite, .first = 0};
  std::vector<MapRef> inputs;
  std::vector<c10::SymInt> sizes;
  for (const Key& key : keys) {
    const Map& input = *inputs.emplace_back(store_->at(key));
    sizes.push_back(input.size());
    recipe.geometry.push_back(static_cast<int32_t>(input.number));
    std::ranges::transform(name.tensor_stride, key.tensor_stride, name.tensor_stride.begin(),
                           std::gcd<int64_t, int64_t>);
  }
  std::optional<detail::Merged> merged;
  const auto merge = [&]() -> const detail::Merged& {
    std::vector<Tensor> sets;
    std::ranges::transform(inputs, std::back_inserter(sets), &Map::coords);
    return merged ? *merged : merged.emplace(detail::unite(sets));
  };
  const MakingForCache making;
  MapRef united = store_->derived(recipe);
  if (!united) {
    united = store_->add({.name = name,
                          .coords = merge().coords,
                          .source = source_of_union(inputs, name.tensor_stride),
                          .is_on_grid = std::ranges::all_of(inputs, &Map::is_on_grid),
                          .recipe = recipe});
  }
  const Tensors places =
      store_->cached(*united, *united, recipe, [&] { return Tensors{merge().inverse}; });
  return {.key = store_->key_of(united), .rows = places[0].split_with_sizes_symint(sizes)};
}

CoordinateManager::Pruned CoordinateManager::prune(const Key& key, const Tensor& mask) {
  const MakingForCache making;
  const MapRef map = store_->at(key);
  const Argument rows("prune", "the map", map->coords());
  Argument("prune", "mask", mask).dims(1).dtype(at::kBool).same_rows(rows).same_device(rows);
  detail::refuse_recorded_sizes(mask);
  const Tensor index = mask.nonzero().select(1, 0);
  const MapRef kept = add_or_share(*store_, Step::prune, mask,
                                   {.name = {key.tensor_stride, "pruned"},
                                    .coords = map->coords().index_select(0, index),
                                    .source = map.get(),
                                    .is_on_grid = map->is_on_grid});
  return {.key = store_->key_of(kept), .index = index};
}

}  // namespace voxops
