// The manager's tables, which relate the rows of two maps.

#include <ATen/ops/aminmax.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>

#include "voxops/ops/common/tracing.h"
#include "voxops/ops/coordinates/coordinate_sets.h"
#include "voxops/ops/coordinates/manager.h"
#include "voxops/ops/coordinates/map_store.h"
#include "voxops/ops/coordinates/neighbor_tables.h"
#include "voxops/ops/coordinates/plan.h"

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

/// Cells with more places than this may hold enough rows to be worth sharing out among threads.
constexpr double kCrowdedCell = 4096;

Tensor row_numbers_of(const Map& map) {
  return at::arange(map.size(), map.coords().options());
}

/// The coordinates of the map, once they are known to be multiples of its tensor stride.
Tensor coords_on_grid(const MapStore& store, const Map& map) {
  if (map.is_on_grid) {
    return map.coords();
  }
  return store.cached(map, map, {.step = Step::on_grid, .first = map.number}, [&] {
    const Tensor& coords = map.coords();
    const Tensor steps = detail::filled_with(map.key.tensor_stride, coords.options());
    const std::string message =
        c10::str("coordinates must be multiples of their tensor_stride ",
                 at::IntArrayRef(map.key.tensor_stride), ", or this operator would miss them");
    return Tensors{detail::require(coords, coords.slice(1, 1).remainder(steps).eq(0), message)};
  })[0];
}

/// On the host: the least value of each column, the greatest, and the greatest remainder of any
/// axis by the tensor stride. The map must have rows.
Tensor column_extremes(const Map& map) {
  const Tensor& coords = map.coords();
  const auto [least, greatest] = at::aminmax(coords, 0);
  const Tensor remainder =
      map.is_on_grid ? coords.new_zeros({1})
                     : coords.slice(1, 1)
                           .remainder(detail::filled_with(map.key.tensor_stride, coords.options()))
                           .amax()
                           .unsqueeze(0);
  return at::cat({least, greatest, remainder}).cpu();
}

/// Searches `coords`, which are those of the map.
Tensor search(const MapStore& store, const Map& map, const Tensor& coords, const Tensor& queries,
              const std::vector<int32_t>& offsets) {
  const Tensors plan = store.cached(map, map, {.step = Step::search_plan, .first = map.number},
                                    [&] { return Tensors{coords, detail::search_plan(coords)}; });
  return detail::search_neighbors(coords, plan[1], queries, offsets);
}

/// int32 [N]: the row of the map that each query is floored to by cells of this size, or -1.
Tensor locate_cells(const MapStore& store, const Map& map, const Tensor& queries,
                    const Axes& cell) {
  const detail::Merged cells = detail::coarsen(queries, cell);
  return search(store, map, map.coords(), cells.coords, std::vector<int32_t>(cell.size(), 0))
      .select(1, 0)
      .index_select(0, cells.inverse);
}

/// The tables of one kernel between two maps.
class KernelMap {
 public:
  KernelMap(const MapStore& store, const Key& fine, const Key& coarse, const KernelRegion& region)
      : store_(store),
        fine_(store.at(fine)),
        coarse_(store.at(coarse)),
        offsets_(region.offsets(fine.tensor_stride)),
        is_identity_(fine_ == coarse_ && offsets_.size() == fine.tensor_stride.size() &&
                     region.is_point(std::ssize(fine.tensor_stride))) {
    if (!is_identity_) {
      fine_->check_has_grid();
    }
  }

  Tensor table(bool reversed) const {
    return store_.cached(*fine_, *coarse_, recipe(reversed, 0), [&] {
      return Tensors{reversed ? detail::reverse_neighbors(table(false), fine_->size())
                              : searched()};
    })[0];
  }

  /// The table, and the handle that `plan(table, sources)` makes for it. `planner` identifies that.
  template <class Plan>
  Tensors planned(bool reversed, uintptr_t planner, const Plan& plan) const {
    return store_.cached(*fine_, *coarse_, recipe(reversed, planner), [&] {
      const Tensor rows = table(reversed);
      return Tensors{rows, plan(rows, (reversed ? coarse_ : fine_)->size())};
    });
  }

 private:
  Recipe recipe(bool reversed, uintptr_t planner) const {
    Recipe recipe = Recipe::table(*fine_, *coarse_, offsets_, reversed);
    recipe.identity = planner;
    return recipe;
  }

  Tensor searched() const {
    if (is_identity_) {
      return row_numbers_of(*fine_).unsqueeze(1);
    }
    // From a floored row, offsets that are multiples of the tensor stride reach only rows that are.
    const bool is_floored = fine_ != coarse_ && fine_->root == coarse_->root;
    const Tensor coords = is_floored ? coords_on_grid(store_, *fine_) : fine_->coords();
    return search(store_, *fine_, coords, coarse_->coords(), offsets_);
  }

  const MapStore& store_;
  MapRef fine_;
  MapRef coarse_;
  std::vector<int32_t> offsets_;
  bool is_identity_;
};

}  // namespace

void CoordinateManager::check_on_grid(const Key& key) {
  coords_on_grid(*store_, *store_->at(key));
}

CoordinateManager::Bounds CoordinateManager::bounds(const Key& key) {
  const MapRef map = store_->at(key);
  const int64_t columns = 1 + dimension_;
  Bounds bounds{.low = Axes(columns), .end = Axes(columns), .is_on_grid = true};
  if (map->size() == 0) {
    return bounds;
  }
  const Tensor found = store_->cached(*map, *map, {.step = Step::bounds, .first = map->number},
                                      [&] { return Tensors{column_extremes(*map)}; })[0];
  const auto* values = found.const_data_ptr<int32_t>();
  for (int64_t column = 0; column < columns; ++column) {
    bounds.low[column] = values[column];
    bounds.end[column] = int64_t{values[columns + column]} + 1;
  }
  bounds.is_on_grid = values[2 * columns] == 0;
  return bounds;
}

bool CoordinateManager::is_clipped_to(const Key& key, at::IntArrayRef extent) const {
  TORCH_CHECK(std::ssize(extent) == 1 + dimension_, "extent must hold ", 1 + dimension_,
              " values, got ", extent);
  return std::ranges::equal(store_->at(key)->extent, extent, std::less_equal{});
}

bool CoordinateManager::is_within(const Key& key, at::IntArrayRef extent) {
  if (is_clipped_to(key, extent)) {
    return true;
  }
  const Bounds found = bounds(key);
  return std::ranges::min(found.low) >= 0 &&
         std::ranges::equal(found.end, extent, std::less_equal{});
}

Tensor CoordinateManager::kernel_map(const Key& fine, const Key& coarse, const KernelRegion& region,
                                     bool reversed) {
  return KernelMap(*store_, fine, coarse, region).table(reversed);
}

CoordinateManager::PlannedTable CoordinateManager::planned_table(const Key& fine, const Key& coarse,
                                                                 const KernelRegion& region,
                                                                 bool reversed,
                                                                 PlanOperator planner) {
  const Tensors planned = KernelMap(*store_, fine, coarse, region)
                              .planned(reversed, reinterpret_cast<uintptr_t>(planner), planner);
  return {.table = planned[0], .plan = planned[1]};
}

CoordinateManager::Planned CoordinateManager::planned_map(const Key& fine, const Key& coarse,
                                                          const KernelRegion& region, bool reversed,
                                                          const TablePlanner& planner) {
  const auto plan = [&](const Tensor& table, const c10::SymInt& sources) {
    return detail::plan_handle(planner, table, planner(table, sources.expect_int()));
  };
  const Tensors planned = KernelMap(*store_, fine, coarse, region)
                              .planned(reversed, reinterpret_cast<uintptr_t>(&planner), plan);
  return {.table = planned[0], .plan = detail::plan_parts(planned[1]).vec()};
}

Tensor CoordinateManager::neighbors(const Key& key, const Tensor& coords,
                                    const KernelRegion& region) {
  const MakingForCache making;
  const MapRef map = store_->at(key);
  return search(*store_, *map, map->coords(), checked(coords), region.offsets(key.tensor_stride));
}

Tensor CoordinateManager::locate(const Key& key, const Tensor& coords) {
  const MakingForCache making;
  return locate_cells(*store_, *store_->at(key), checked(coords), key.tensor_stride);
}

Grouping CoordinateManager::cell_map(const Key& fine, const Key& coarse, at::IntArrayRef cell) {
  const MapRef children = store_->at(fine);
  const MapRef cells = store_->at(coarse);
  const Axes size = per_axis("the cell size", cell, dimension_);
  const auto cached = [&](Step step, c10::function_ref<Tensors()> make) {
    return store_->cached(*children, *cells, Recipe::between(step, *children, *cells, size), make);
  };
  const auto find_parents = [&] {
    const bool is_own_cell = children == cells && size == fine.tensor_stride;
    return Tensors{is_own_cell ? row_numbers_of(*cells)
                               : locate_cells(*store_, *cells, children->coords(), size)};
  };
  const Tensors tables = cached(Step::cells, [&] {
    const Tensor parents = cached(Step::parents, find_parents)[0];
    const Grouping grouping = detail::group_by_index(cells->coords(), parents);
    return Tensors{grouping.point_to_voxel(), grouping.order(), grouping.offsets()};
  });
  double places = 1;
  for (int64_t axis = 0; axis < dimension_; ++axis) {
    places *= static_cast<double>(size[axis]) / std::max<int64_t>(fine.tensor_stride[axis], 1);
  }
  return {Grouping::Trusted{}, cells->coords(), tables[0],
          tables[1],           tables[2],       places > kCrowdedCell};
}

}  // namespace voxops
