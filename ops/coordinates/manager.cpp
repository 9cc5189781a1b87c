#include "voxops/ops/coordinates/manager.h"

#include <ATen/ops/arange.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/coordinates/coordinate_sets.h"

namespace voxops {
namespace {

using at::Tensor;
using Key = CoordinateMapKey;

/// Cells with more places than this may hold enough rows to be worth sharing out among threads.
constexpr double kCrowdedCell = 4096;

std::atomic<uint64_t> managers_made = 0;

void check_has_grid(const Key& key) {
  TORCH_CHECK(key.tensor_stride[0] > 0, "an origin map has no grid to work on, got ", key);
}

}  // namespace

/// Holds the lock, and keeps cached tensors ordinary ones that a later backward pass may save.
class CoordinateManager::Transaction {
 public:
  explicit Transaction(const CoordinateManager& manager) : lock_(manager.mutex_) {
    if (c10::InferenceMode::is_enabled()) {
      ordinary_.emplace(false);
    }
  }

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  std::optional<c10::InferenceMode> ordinary_;
};

CoordinateManager::CoordinateManager(int64_t dimension)
    : dimension_(dimension), serial_(++managers_made) {
  TORCH_CHECK(dimension >= 1 && dimension <= kMaxDimensions, "coordinates must have from 1 to ",
              kMaxDimensions, " spatial dimensions after the sample column, got ", dimension);
}

CoordinateManager::CoordinateManager(int64_t dimension, const std::vector<Record>& records)
    : CoordinateManager(dimension) {
  const Transaction transaction(*this);
  for (Record record : records) {
    const int64_t number = std::ssize(maps_);
    const Axes& stride = record.key.tensor_stride;
    const bool is_origin = stride == Axes(dimension, 0);
    TORCH_CHECK((is_origin || stride == per_axis("tensor_stride", stride, dimension)) &&
                    record.source < number && record.root <= number &&
                    !numbers_.contains(record.key),
                "CoordinateManager: the record of ", record.key, " is damaged");
    record.coords = checked(record.coords).clone();
    add(std::move(record));
  }
}

std::vector<CoordinateManager::Record> CoordinateManager::records() const {
  const Transaction transaction(*this);
  return {maps_.begin(), maps_.end()};
}

int64_t CoordinateManager::number_of(const Key& key) const {
  TORCH_CHECK(key.issuer == 0 || key.issuer == serial_, key,
              " belongs to another coordinate manager");
  const auto found = numbers_.find(key);
  TORCH_CHECK(found != numbers_.end(), "the coordinate manager has no map for ", key);
  return found->second;
}

CoordinateManager::Map& CoordinateManager::add(Record record) {
  const int64_t number = std::ssize(maps_);
  for (int64_t suffix = number; numbers_.contains(record.key); ++suffix) {
    record.key.id = "map" + std::to_string(suffix);
  }
  record.key.issuer = serial_;
  record.root = record.root < 0 ? number : record.root;
  Map& map = maps_.emplace_back(Map{std::move(record), number});
  numbers_.emplace(map.key, number);
  maps_[map.root].strided.emplace(map.key.tensor_stride, number);
  return map;
}

Tensor CoordinateManager::checked(const Tensor& coords) const {
  Tensor rows = detail::checked_coordinates(coords, dimension_);
  TORCH_CHECK(maps_.empty() || maps_[0].coords.device() == rows.device(),
              "coordinates must be on their manager's device (", maps_[0].coords.device(),
              "), got ", rows.device());
  return rows;
}

Key CoordinateManager::resolve(const Key& key) const {
  const Transaction transaction(*this);
  return maps_[number_of(key)].key;
}

Tensor CoordinateManager::coordinates(const Key& key) const {
  const Transaction transaction(*this);
  return maps_[number_of(key)].coords;
}

void CoordinateManager::check_features(const char* op, const char* name, const Key& key,
                                       const Tensor& features) const {
  const Tensor coords = coordinates(key);
  const Argument rows(op, "their coordinate map", coords);
  Argument(op, name, features).dims(2).floating().same_rows(rows).same_device(rows);
}

Axes CoordinateManager::coarser_stride(const Key& key, at::IntArrayRef stride) const {
  check_has_grid(resolve(key));
  Axes result = per_axis("stride", stride, dimension_);
  std::ranges::transform(result, key.tensor_stride, result.begin(), std::multiplies{});
  return per_axis("stride times the tensor stride", result, dimension_);
}

Axes CoordinateManager::finer_stride(const Key& key, at::IntArrayRef stride) const {
  check_has_grid(resolve(key));
  Axes result = per_axis("stride", stride, dimension_);
  for (int64_t axis = 0; axis < dimension_; ++axis) {
    TORCH_CHECK(key.tensor_stride[axis] % result[axis] == 0, "stride ", stride,
                " must divide the tensor stride ", at::IntArrayRef(key.tensor_stride));
    result[axis] = key.tensor_stride[axis] / result[axis];
  }
  return result;
}

CoordinateManager::Inserted CoordinateManager::insert(const Tensor& coords,
                                                      at::IntArrayRef tensor_stride,
                                                      const std::string& id) {
  const Transaction transaction(*this);
  const Key wanted{per_axis("tensor_stride", tensor_stride, dimension_), id};
  const auto [own, index, inverse] = distinct_coordinates_impl(checked(coords));
  return {.key = add({.key = wanted, .coords = own}).key, .index = index, .inverse = inverse};
}

Key CoordinateManager::stride(const Key& key, at::IntArrayRef stride, const std::string& id) {
  const Transaction transaction(*this);
  const Key wanted{coarser_stride(key, stride), id.empty() ? key.id : id};
  Map& fine = map_of(key);
  if (wanted == fine.key) {
    return fine.key;
  }
  const Map& root = maps_[fine.root];
  if (const auto named = numbers_.find(wanted);
      named != numbers_.end() && maps_[named->second].root == fine.root) {
    return named->first;
  }
  if (const auto known = root.strided.find(wanted.tensor_stride);
      known != root.strided.end() && id.empty()) {
    return maps_[known->second].key;
  }
  const auto [coords, parents] = coarsen_impl(fine.coords, wanted.tensor_stride);
  const Map& coarse =
      add({.key = wanted, .coords = coords, .source = fine.number, .root = fine.root});
  fine.parents[{coarse.number, wanted.tensor_stride}] = parents;
  return coarse.key;
}

std::optional<Key> CoordinateManager::finer(const Key& key, at::IntArrayRef stride) const {
  const Transaction transaction(*this);
  const Key by_name{finer_stride(key, stride)};
  for (int64_t number = number_of(key); number >= 0; number = maps_[number].source) {
    const Map& map = maps_[number];
    if (map.key.tensor_stride == by_name.tensor_stride) {
      return map.key;
    }
    const auto& siblings = maps_[map.root].strided;
    if (const auto found = siblings.find(by_name.tensor_stride); found != siblings.end()) {
      return maps_[found->second].key;
    }
  }
  const auto named = numbers_.find(by_name);
  return named == numbers_.end() ? std::nullopt : std::optional(named->first);
}

Key CoordinateManager::expand(const Key& key, const KernelRegion& region, at::IntArrayRef stride,
                              bool transposed) {
  const Transaction transaction(*this);
  const Axes result = transposed ? finer_stride(key, stride) : coarser_stride(key, stride);
  std::vector<int32_t> offsets = region.offsets(transposed ? result : key.tensor_stride);
  if (!transposed) {
    std::ranges::transform(offsets, offsets.begin(), std::negate{});
  }
  Map& map = map_of(key);
  const std::tuple geometry(offsets, result, transposed);
  if (!map.expanded.contains(geometry)) {
    const Tensor coords = detail::dilate(map.coords, offsets, transposed ? Axes{} : result);
    map.expanded.emplace(geometry, add({.key = {result}, .coords = coords}).number);
  }
  return maps_[map.expanded.at(geometry)].key;
}

Key CoordinateManager::unstride(const Key& key, const KernelRegion& region, at::IntArrayRef stride,
                                bool generate) {
  const std::optional<Key> known = generate ? std::nullopt : finer(key, stride);
  return known ? *known : expand(key, region, stride, /*transposed=*/true);
}

CoordinateManager::Map& CoordinateManager::origin_with(const Tensor& coords) {
  const Key wanted{Axes(dimension_, 0)};
  const auto twin = std::ranges::find_if(maps_, [&](const Map& other) {
    return other.key.tensor_stride == wanted.tensor_stride && other.coords.equal(coords);
  });
  return twin != maps_.end() ? *twin : add({.key = wanted, .coords = coords});
}

CoordinateManager::Origin CoordinateManager::origin(const Key& key) {
  const Transaction transaction(*this);
  Map& map = map_of(key);
  if (!map.origin) {
    const detail::Merged samples = detail::origins(map.coords);
    const Map& origin = origin_with(samples.coords);
    map.origin = {.key = origin.key,
                  .samples = detail::group_by_index(origin.coords, samples.inverse)};
  }
  return *map.origin;
}

Key CoordinateManager::origin() {
  const Transaction transaction(*this);
  TORCH_CHECK(!maps_.empty(), "origin: the coordinate manager has no map");
  std::vector<Tensor> sets;
  for (const Map& map : maps_) {
    if (map.source < 0) {  // A derived map has no sample of its own.
      sets.push_back(detail::origins(map.coords).coords);
    }
  }
  return origin_with(detail::unite(sets).coords).key;
}

CoordinateManager::Union CoordinateManager::unite(const std::vector<Key>& keys) {
  const Transaction transaction(*this);
  TORCH_CHECK(!keys.empty(), "union: keys must not be empty");
  Key wanted{Axes(dimension_, 0), "union"};
  std::vector<Tensor> sets;
  Axes sizes;
  for (const Key& key : keys) {
    sizes.push_back(sets.emplace_back(map_of(key).coords).size(0));
    std::ranges::transform(wanted.tensor_stride, key.tensor_stride, wanted.tensor_stride.begin(),
                           std::gcd<int64_t, int64_t>);
  }
  const detail::Merged merged = detail::unite(sets);
  return {.key = add({.key = wanted, .coords = merged.coords}).key,
          .rows = merged.inverse.split_with_sizes(sizes)};
}

CoordinateManager::Pruned CoordinateManager::prune(const Key& key, const Tensor& mask) {
  const Transaction transaction(*this);
  const Map& map = map_of(key);
  const Argument rows("prune", "the map", map.coords);
  Argument("prune", "mask", mask).dims(1).dtype(at::kBool).same_rows(rows).same_device(rows);
  const Tensor index = mask.nonzero().flatten();
  const Map& kept = add({.key = {key.tensor_stride, "pruned"},
                         .coords = map.coords.index_select(0, index),
                         .source = map.number});
  return {.key = kept.key, .index = index};
}

Tensor CoordinateManager::search(Map& map, const Tensor& queries,
                                 const std::vector<int32_t>& offsets) {
  if (!map.plan) {
    map.plan = search_plan_impl(map.coords);
  }
  return neighbor_search_impl(map.coords, *map.plan, queries, offsets);
}

CoordinateManager::KernelMap& CoordinateManager::cached_map(const Key& fine, const Key& coarse,
                                                            const KernelRegion& region,
                                                            bool with_reverse) {
  Map& sources = map_of(fine);
  const Map& targets = map_of(coarse);
  const bool is_identity = &sources == &targets && region.is_point(dimension_);
  if (!is_identity) {
    check_has_grid(fine);
  }
  const std::pair geometry(targets.number, region.offsets(fine.tensor_stride));
  const int64_t volume = std::ssize(geometry.second) / dimension_;
  const int64_t rows = std::max(with_reverse ? sources.coords.size(0) : 0, targets.coords.size(0));
  TORCH_CHECK(rows * volume <= kMaxTableEntries, "the ", rows, " rows times the ", volume,
              " offsets of kernel_size must be at most ", kMaxTableEntries);
  KernelMap& cached = sources.kernel_maps[geometry];
  if (!cached.neighbors.defined()) {
    cached.neighbors = is_identity ? at::arange(rows, sources.coords.options()).unsqueeze(1)
                                   : search(sources, targets.coords, geometry.second);
  }
  if (with_reverse && !cached.reverse.defined()) {
    cached.reverse = reverse_neighbors_impl(cached.neighbors, sources.coords.size(0));
  }
  return cached;
}

Tensor CoordinateManager::kernel_map(const Key& fine, const Key& coarse, const KernelRegion& region,
                                     bool reversed) {
  const Transaction transaction(*this);
  const KernelMap& cached = cached_map(fine, coarse, region, reversed);
  return reversed ? cached.reverse : cached.neighbors;
}

Tensor CoordinateManager::neighbors(const Key& key, const Tensor& coords,
                                    const KernelRegion& region) {
  const Transaction transaction(*this);
  return search(map_of(key), checked(coords), region.offsets(key.tensor_stride));
}

CoordinateManager::Planned CoordinateManager::planned_map(const Key& fine, const Key& coarse,
                                                          const KernelRegion& region, bool reversed,
                                                          const TablePlanner& planner) {
  const Transaction transaction(*this);
  KernelMap& cached = cached_map(fine, coarse, region, reversed);
  const Tensor& table = reversed ? cached.reverse : cached.neighbors;
  const std::pair purpose(reversed, &planner);
  if (!cached.plans.contains(purpose)) {
    cached.plans.emplace(purpose, planner(table, map_of(reversed ? coarse : fine).coords.size(0)));
  }
  return {.table = table, .plan = cached.plans.at(purpose)};
}

Tensor CoordinateManager::locate(Map& map, const Tensor& coords, const Axes& cell) {
  const auto [cells, inverse] = coarsen_impl(coords, cell);
  return search(map, cells, std::vector<int32_t>(dimension_, 0)).flatten().index_select(0, inverse);
}

Tensor CoordinateManager::locate(const Key& key, const Tensor& coords) {
  const Transaction transaction(*this);
  return locate(map_of(key), checked(coords), key.tensor_stride);
}

Grouping CoordinateManager::cell_map(const Key& fine, const Key& coarse, at::IntArrayRef cell) {
  const Transaction transaction(*this);
  Map& children = map_of(fine);
  Map& cells = map_of(coarse);
  const std::pair geometry(cells.number, per_axis("the cell size", cell, dimension_));
  if (const auto cached = children.cell_maps.find(geometry); cached != children.cell_maps.end()) {
    return cached->second;
  }
  const auto known = children.parents.extract(geometry);
  const Tensor parents = known ? known.mapped() : locate(cells, children.coords, geometry.second);
  double places = 1;
  for (int64_t axis = 0; axis < dimension_; ++axis) {
    places *=
        static_cast<double>(geometry.second[axis]) / std::max<int64_t>(fine.tensor_stride[axis], 1);
  }
  return children.cell_maps
      .emplace(geometry, detail::group_by_index(cells.coords, parents, places > kCrowdedCell))
      .first->second;
}

}  // namespace voxops
