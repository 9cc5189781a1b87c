#pragma once

// Who owns the maps of a CoordinateManager, and what is cached for them.
//
// A *family* is a map with all that is strided or expanded from it, and with their tables. It lives
// and dies as one. The store *keeps* a family that a program can reach by name. Any other lives as
// long as its keys, and the families that may return to it through a transposed layer.
//
// Nothing is computed under a lock. If two threads compute the same thing, which gives the same
// result, the first to publish it wins.

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/FunctionRef.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "voxops/ops/coordinates/cached_tensors.h"
#include "voxops/ops/coordinates/map_key.h"

namespace voxops::detail {

struct Map;

/// How something is made from one or two maps. Equal recipes give equal results.
struct Recipe {
  enum class Step : uint8_t {
    // These make maps:
    stride,
    expand,
    expand_transposed,
    origin,
    unite,
    prune,
    target,
    // These make tensors:
    on_grid,
    bounds,
    samples,
    search_plan,
    table,
    reverse_table,
    parents,
    cells,
  };

  Step step;
  int64_t first;  ///< the number of a map
  int64_t second = 0;
  uintptr_t identity = 0;  ///< the address of a planner or a traced tensor, or the result's number
  std::vector<int32_t> geometry{};

  static Recipe striding(int64_t root, const Axes& tensor_stride);
  /// For tensors that relate two maps through cells of this size.
  static Recipe between(Step step, const Map& fine, const Map& coarse, const Axes& cell);
  /// For the table of a kernel with these offsets, or its reverse.
  static Recipe table(const Map& fine, const Map& coarse, const std::vector<int32_t>& offsets,
                      bool reversed);

  auto operator<=>(const Recipe&) const = default;
};

struct MapFamily;

/// Distinct coordinates. Nothing in it changes once it is published.
struct Map {
  CoordinateMapKey key;  ///< its name alone
  int64_t number;        ///< a later map has a higher one
  CachedTensors rows;
  MapFamily* family;
  const Map* root;    ///< the map that striding alone derives it from, or itself
  const Map* source;  ///< where a transposed layer looks next for finer rows, or null
  bool is_on_grid;    ///< whether its rows are known to be multiples of its tensor stride
  Axes extent;        ///< if not empty, each column is known to lie in [0, extent)

  const at::Tensor& coords() const { return rows.read().front(); }
  c10::SymInt size() const { return rows.peek().front().sym_size(0); }
  void check_has_grid() const {
    TORCH_CHECK(key.tensor_stride[0] > 0, "an origin map has no grid to work on, got ", key);
  }
  /// Whether its tensor stride is the smaller one on any axis.
  bool is_finer_than(const Axes& tensor_stride) const {
    return !std::ranges::equal(key.tensor_stride, tensor_stride, std::greater_equal{});
  }
};

/// Keeps a map's family alive.
using MapRef = std::shared_ptr<const Map>;

struct MapFamily : std::enable_shared_from_this<MapFamily> {
  MapRef upstream;  ///< the source of its first map
  std::list<Map> maps;
  std::vector<MapRef> origins;
  std::map<Recipe, CachedTensors> tensors;
  std::atomic<bool> is_kept = false;
};

inline MapRef hold(const Map& map) {
  return {map.family->shared_from_this(), &map};
}

/// The source for a new map that is made from `relative`. It skips relatives that have no finer
/// rows to return to, so a loop that prunes its own result holds no chain of all the earlier ones.
const Map* nearest_finer(const Map* relative, const Axes& tensor_stride);

/// While it lives, new tensors are fit for a cache: ordinary ones, which a later backward pass may
/// save, and which skip autograd's bookkeeping.
class MakingForCache {
 public:
  MakingForCache() {
    if (c10::InferenceMode::is_enabled()) {
      ordinary_.emplace(false);
    }
    below_autograd_.emplace();
  }

 private:
  std::optional<c10::InferenceMode> ordinary_;
  std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd_;
};

/// Finds a manager's living maps by name and by recipe. It owns only the families that it keeps.
class MapStore {
 public:
  enum class Tie : uint8_t {
    strided,   ///< It has its source's family and root.
    expanded,  ///< It has its source's family.
    separate,  ///< It starts a family.
  };
  struct NewMap {
    CoordinateMapKey name;  ///< It gets a generated id if this name is taken.
    at::Tensor coords;
    const Map* source = nullptr;  ///< the map that it is made from
    Tie tie = Tie::separate;
    bool is_kept = false;  ///< A map with an empty id is kept in any case.
    bool is_on_grid = false;
    Axes extent{};
    std::optional<Recipe> recipe{};  ///< If a map has been made by it, that is returned instead.
  };

  MapStore();

  /// Publishes the map, or returns the living one that has its recipe.
  MapRef add(NewMap wanted);
  /// Lets derived() find the map.
  void remember(const Recipe& recipe, const MapRef& map);
  /// Keeps the origin map for as long as `map`.
  void remember_origin(const Map& map, const MapRef& origin);

  /// Throws if the key is unknown, or another manager's.
  MapRef at(const CoordinateMapKey& key) const;
  /// These three return null if there is no such map.
  MapRef named(const CoordinateMapKey& name) const;
  MapRef derived(const Recipe& recipe) const;
  MapRef strided(const Map& relative, const Axes& tensor_stride) const;
  /// The living maps whose recipes differ from this one in nothing but their identity.
  std::vector<MapRef> derived_with_any_identity(const Recipe& recipe) const;

  /// The living maps, oldest first.
  std::vector<MapRef> all() const;

  /// The map's key, which holds it unless the store does.
  CoordinateMapKey key_of(const MapRef& map) const;

  /// What `make` returns, which is cached for as long as both maps live. While a graph is being
  /// captured nothing has been computed yet, so nothing is added to the cache.
  Tensors cached(const Map& one, const Map& other, const Recipe& recipe,
                 c10::function_ref<Tensors()> make) const;

  /// Throws unless the tensor is on the device of the maps, and is traced if and only if they are.
  void check_belongs(const char* name, const at::Tensor& tensor) const;

 private:
  struct Kind {
    c10::Device device;
    bool is_real;
  };

  void keep(const Map& map);
  void forget_dead_maps();

  uint64_t serial_;
  int64_t maps_made_ = 0;
  size_t forget_at_ = 0;
  std::optional<Kind> kind_;
  std::vector<MapRef> kept_;
  std::map<CoordinateMapKey, std::weak_ptr<const Map>> names_;
  std::map<Recipe, std::weak_ptr<const Map>> derived_;
};

}  // namespace voxops::detail
