#include "voxops/ops/pool/pool.h"

#include "voxops/ops/common/reduction.h"
#include "voxops/ops/pool/pool_windows.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops {
namespace {

using at::Tensor;
using Key = CoordinateMapKey;

void check_input(const char* op, const CoordinateManager& manager, const Key& key,
                 const Tensor& features, std::string_view reduce) {
  manager.check_features(op, "features", key, features);
  parse_reduction(op, "reduce", reduce);
}

Pooled pool_through_tables(CoordinateManager& manager, const Key& fine, const Key& coarse,
                           const Tensor& features, const PoolOptions& options, bool transposed) {
  const auto table = [&](bool reversed) {
    return manager.kernel_map(fine, coarse, options.region, reversed);
  };
  auto [output, counts] = detail::pool_windows(
      features, table(transposed), [&] { return table(!transposed); }, options.reduce);
  return {.features = output,
          .key = transposed ? fine : coarse,
          .counts = options.with_counts ? counts : Tensor()};
}

}  // namespace

Pooled pool(CoordinateManager& manager, const Key& key, const Tensor& features,
            const PoolOptions& options) {
  check_input("pool", manager, key, features, options.reduce);
  TORCH_CHECK(!options.expand_coordinates, "pool: only a transposed pooling expands coordinates");
  const Axes stride = per_axis("stride", options.stride, manager.dimension());
  const Key coarse =
      options.target ? manager.resolve(*options.target) : manager.stride(key, stride);
  if (!options.region.tiles(stride)) {
    return pool_through_tables(manager, key, coarse, features, options, /*transposed=*/false);
  }
  const Grouping cells = manager.cell_map(
      key, coarse, options.target ? manager.coarser_stride(key, stride) : coarse.tensor_stride);
  return {.features = dynamic_scatter(features, cells, options.reduce),
          .key = coarse,
          .counts = options.with_counts
                        ? cells.offsets().slice(0, 1).sub(cells.offsets().slice(0, 0, -1))
                        : Tensor()};
}

Pooled pool_transpose(CoordinateManager& manager, const Key& key, const Tensor& features,
                      const PoolOptions& options) {
  TORCH_CHECK(options.reduce == "sum" || options.reduce == "mean",
              "pool_transpose: reduce must be 'sum' or 'mean', got '", options.reduce, "'");
  check_input("pool_transpose", manager, key, features, options.reduce);
  const Axes stride = per_axis("stride", options.stride, manager.dimension());
  const bool by_cell = options.region.tiles(stride);
  manager.finer_stride(key, stride);  // It must divide, even with a target.
  const Key fine =
      options.target ? manager.resolve(*options.target)
                     : manager.unstride(key, by_cell ? KernelRegion::cell(stride) : options.region,
                                        stride, options.expand_coordinates);
  if (!by_cell) {
    return pool_through_tables(manager, fine, key, features, options, /*transposed=*/true);
  }
  if (fine != key) {
    manager.check_on_grid(key);
  }
  // A row has one contributor at most, so the mean is the sum.
  const Grouping cells = manager.cell_map(fine, key, key.tensor_stride);
  return {.features = detail::spread(features, cells),
          .key = fine,
          .counts = options.with_counts ? cells.point_to_voxel().ge(0).to(at::kInt) : Tensor()};
}

Pooled global_pool(CoordinateManager& manager, const Key& key, const Tensor& features,
                   std::string_view reduce) {
  check_input("global_pool", manager, key, features, reduce);
  const CoordinateManager::Origin origin = manager.origin(key);
  return {.features = dynamic_scatter(features, origin.samples, reduce),
          .key = origin.key,
          .counts = {}};
}

}  // namespace voxops
