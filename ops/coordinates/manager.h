#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/coordinates/kernel_region.h"
#include "voxops/ops/coordinates/map_key.h"
#include "voxops/ops/scatter/grouping.h"
#include "voxops/registry/export.h"

namespace voxops {

namespace detail {
class MapStore;
}

/// Owns sets of distinct int32 coordinates (sample, x1, ..., xD) on one device, called maps, and
/// caches what is derived from them. Coordinates stay in the units of the finest grid.
///
/// A map that has an empty id, or comes from insert(), lives as long as the manager. Strided and
/// expanded maps, tables and plans live as long as the maps that they come from. Any other map
/// lives as long as its keys.
///
/// Row order is the same on every run and device. A failed call leaves the manager usable. Threads,
/// streams and forked children may share one. The tensors that it returns are the cached ones:
/// leave them unchanged.
class VOXOPS_API CoordinateManager {
 public:
  using Key = CoordinateMapKey;

  struct Inserted {
    Key key;
    at::Tensor index;    ///< int64: the input row that each row of the map is
    at::Tensor inverse;  ///< int64: each input row's row in the map
  };
  struct Union {
    Key key;
    std::vector<at::Tensor> rows;  ///< int64, per input: where each of its rows went
  };
  struct Pruned {
    Key key;
    at::Tensor index;  ///< int64: the rows that were kept
  };
  struct Origin {
    Key key;
    Grouping samples;
  };
  struct Expansion {
    Axes stride{1};
    bool transposed = false;
    /// If it holds 1 + D values, only rows whose columns lie in [0, extent) are made. Such a map
    /// lives as long as its keys, and so do its tables with the map that it comes from.
    Axes extent{};
    /// Whether to cache the kernel map as well, which costs less than a later search.
    bool with_table = false;
  };
  struct Bounds {
    Axes low;         ///< the least value of each column, or 0 if there are no rows
    Axes end;         ///< one more than the greatest, or 0
    bool is_on_grid;  ///< whether the rows are multiples of their tensor stride
  };
  struct Planned {
    at::Tensor table;
    std::vector<at::Tensor> plan;
  };
  /// A table, and the handle of a plan for it as operators take it.
  struct PlannedTable {
    at::Tensor table;
    at::Tensor plan;
  };
  using PlanOperator = at::Tensor (*)(const at::Tensor& table, const c10::SymInt& sources);
  /// A map without its caches. The numbers count maps in the order of records().
  struct Record {
    Key key;
    at::Tensor coords;
    int64_t source = -1;  ///< the map that it was derived from
    int64_t root = -1;    ///< the map that striding alone derives it from; itself if none does
  };

  explicit CoordinateManager(int64_t dimension);
  /// Rebuilds a manager from another's records(), which may have been saved or moved.
  CoordinateManager(int64_t dimension, const std::vector<Record>& records);
  CoordinateManager(const CoordinateManager&) = delete;
  CoordinateManager& operator=(const CoordinateManager&) = delete;
  ~CoordinateManager();

  int64_t dimension() const { return dimension_; }
  /// The living maps, oldest first.
  std::vector<Record> records() const;

  /// The key as this manager issues it. Throws if it is unknown or another manager's.
  Key resolve(const Key& key) const;
  at::Tensor coordinates(const Key& key) const;

  /// Throws unless the argument `name` of `op` is a floating matrix with the map's rows and device.
  void check_features(const char* op, const char* name, const Key& key,
                      const at::Tensor& features) const;

  /// A new map of the distinct rows, by first occurrence. It gets another id if `id` is taken.
  Inserted insert(const at::Tensor& coords, at::IntArrayRef tensor_stride = 1,
                  const std::string& id = "");

  /// insert(), for a map that lives only as long as its keys, unless it gets the empty id.
  Inserted insert_temporary(const at::Tensor& coords, at::IntArrayRef tensor_stride = 1,
                            const std::string& id = "");

  /// A temporary map of the distinct rows, for the output of a layer on the map `input`. A
  /// transposed layer returns from it to that map. Equal rows get equal keys.
  Key insert_target(const Key& input, const at::Tensor& coords, at::IntArrayRef tensor_stride);

  /// The map floored to `stride` times its tensor stride. Routes to the same stride share a key.
  Key stride(const Key& key, at::IntArrayRef stride, const std::string& id = "");

  /// The map at 1 / `stride` of the tensor stride that this one was derived from. Failing that, the
  /// one with that stride and an empty id, if there is one.
  std::optional<Key> finer(const Key& key, at::IntArrayRef stride) const;

  /// If `transposed`, every row plus every offset, at the finer stride. Otherwise every cell of the
  /// coarser grid whose window holds a row.
  Key expand(const Key& key, const KernelRegion& region, at::IntArrayRef stride, bool transposed);
  /// expand(), with the further options of an Expansion.
  Key expand_with(const Key& key, const KernelRegion& region, const Expansion& expansion);

  /// A temporary map with the same rows and none of the tables, so that those can be freed.
  Key detach(const Key& key);

  /// The rows of a transposed operator: finer(), or else, and always with `generate`, expand().
  Key unstride(const Key& key, const KernelRegion& region, at::IntArrayRef stride, bool generate);

  /// The map with one row per sample of `key`, ascending. Maps with the same samples share it.
  Origin origin(const Key& key);
  /// The origin map for the samples of all living maps together.
  Key origin();
  /// The origin map for the samples of any rows, which need not be a map.
  Key origin_of(const at::Tensor& coords);

  /// The union, stably sorted by sample, at the strides' greatest common divisor. Equal lists of
  /// keys share a map.
  Union unite(const std::vector<Key>& keys);

  /// The rows where the bool `mask` is true, in their order. Equal masks share a map.
  Pruned prune(const Key& key, const at::Tensor& mask);

  /// int32 [coarse rows, K]: the row of `fine` at each offset, scaled by its tensor stride, or -1.
  /// If `reversed`, [fine rows, K]: the row of `coarse` that sees it at that offset.
  at::Tensor kernel_map(const Key& fine, const Key& coarse, const KernelRegion& region,
                        bool reversed = false);

  /// int32 [N, K]: the row of the map at each offset from each of `coords`, or -1. Not cached.
  at::Tensor neighbors(const Key& key, const at::Tensor& coords, const KernelRegion& region);

  /// kernel_map(), with what `planner` makes of it. That is cached too.
  Planned planned_map(const Key& fine, const Key& coarse, const KernelRegion& region, bool reversed,
                      const TablePlanner& planner);

  /// planned_map(), for a planner that is an operator. Only this form can be exported.
  PlannedTable planned_table(const Key& fine, const Key& coarse, const KernelRegion& region,
                             bool reversed, PlanOperator planner);

  /// Groups the rows of `fine` by the row of `coarse` whose cell of size `cell` holds them.
  Grouping cell_map(const Key& fine, const Key& coarse, at::IntArrayRef cell);

  /// int32 [N]: the row of the map whose cell holds each of `coords`, or -1.
  at::Tensor locate(const Key& key, const at::Tensor& coords);

  /// Throws unless the rows are multiples of their tensor stride, which only labels those that a
  /// caller inserts. It waits for the device at most once for each map.
  void check_on_grid(const Key& key);

  /// The range of each column of the map. It waits for the device at most once for each map, and
  /// cannot be traced.
  Bounds bounds(const Key& key);

  /// Whether each column lies in [0, extent). It asks bounds() unless the map was clipped to fit.
  bool is_within(const Key& key, at::IntArrayRef extent);

  /// Whether the map was clipped to fit within `extent`. It reads no rows, so it can be traced.
  bool is_clipped_to(const Key& key, at::IntArrayRef extent) const;

  /// The tensor stride of `key` multiplied or divided by `stride`, checked.
  Axes coarser_stride(const Key& key, at::IntArrayRef stride) const;
  Axes finer_stride(const Key& key, at::IntArrayRef stride) const;

  /// Private to voxops, whose Python extension saves and restores maps through it.
  detail::MapStore& store() const { return *store_; }

 private:
  /// A caller's coordinates as int32, once they are known to suit this manager.
  at::Tensor checked(const at::Tensor& coords) const;

  Inserted insert_distinct(const at::Tensor& coords, at::IntArrayRef tensor_stride,
                           const std::string& id, bool is_kept);

  int64_t dimension_;
  std::unique_ptr<detail::MapStore> store_;
};

}  // namespace voxops
