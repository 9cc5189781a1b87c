// The operators that make a grouping from an index or from offsets, and the ranks that it implies.

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/segments/group_tables.h"
#include "voxops/ops/segments/segments.h"
#include "voxops/ops/segments/segments_impl.h"

namespace voxops::segments {
namespace {

using at::Tensor;
using Tables = std::tuple<Tensor, Tensor, Tensor>;

constexpr const char* kGroup = "group_by_index";

Tables group_cells_kernel(const Tensor& index, c10::SymIntArrayRef size, bool batched) {
  const at::IntArrayRef shape = C10_AS_INTARRAYREF_SLOW(size);
  const int64_t cells = detail::checked_cell_count(kGroup, "size", shape);
  const int64_t columns = std::ssize(shape);
  const int64_t row_axis = batched ? 1 : 0;
  Argument(kGroup, "index", index).index();
  const bool has_columns = index.dim() == row_axis + 2 && index.size(-1) == columns;
  TORCH_CHECK(has_columns || (columns == 1 && index.dim() == row_axis + 1), kGroup,
              ": index must have shape ", batched ? "[B, N" : "[N",
              columns == 1 ? "" : c10::str(", ", columns), "] for the size ", shape, ", got ",
              index.sizes());
  const int64_t samples = batched ? index.size(0) : 1;
  TORCH_CHECK(detail::fits_in_rows({samples, std::max(index.size(row_axis), cells)}), kGroup,
              ": index must have at most ", kMaxRows, " rows and groups, got shape ", index.sizes(),
              " for the size ", shape);

  Tensor numbers =
      number_cells_impl(index.contiguous().view({samples, index.size(row_axis), columns}), shape);
  auto [order, offsets] = group_by_index_impl(numbers, samples * cells);
  return {std::move(numbers), std::move(order), std::move(offsets)};
}
using GroupCells = detail::Operator<"_group_cells", group_cells_kernel>;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
Tables group_by_offsets_kernel(const Tensor& offsets, c10::SymInt rows) {
  constexpr const char* kOp = "reduce_by_offsets";
  const int64_t count = detail::row_count(kOp, "the number of rows", rows);
  Argument(kOp, "offsets", offsets).dims(1).index();
  TORCH_CHECK(offsets.size(0) > 0, kOp, ": offsets must not be empty");
  const bool is_narrow = offsets.scalar_type() == at::kInt;
  return group_by_offsets_impl(
      is_narrow ? offsets.contiguous() : offsets.clamp(0, count).to(at::kInt), count);
}
using GroupByOffsets = detail::Operator<"_group_by_offsets", group_by_offsets_kernel>;

Tensor rank_kernel(const Tensor& index, const Tensor& order, const Tensor& offsets) {
  const auto tables = detail::GroupTables{index, order, offsets}.checked("rank_in_group");
  return rank_in_group_impl(tables.index, tables.order, tables.offsets);
}
using RankInGroup = detail::Operator<"_rank_in_group", rank_kernel>;

Grouping without_coords(const Tables& tables) {
  const auto& [index, order, offsets] = tables;
  const Tensor coords = offsets.new_empty_symint({offsets.sym_size(0) - 1, 0});
  return {Grouping::Trusted{}, coords, index, order, offsets};
}

}  // namespace
}  // namespace voxops::segments

namespace voxops {

detail::GroupTables detail::GroupTables::checked(const char* op) const {
  const Argument rows(op, "the grouping's index", index);
  rows.dims(1).dtype(at::kInt);
  Argument(op, "the grouping's order", order).dims(1).dtype(at::kInt).same_rows(rows);
  Argument(op, "the grouping's offsets", offsets).dtype(at::kInt);
  TORCH_CHECK(offsets.dim() == 1 && groups() >= 0 && groups() <= kMaxRows, op,
              ": the grouping's offsets must be a vector of 1 to ", kMaxRows + 1,
              " values, got shape ", offsets.sizes());
  return {
      .index = index.contiguous(), .order = order.contiguous(), .offsets = offsets.contiguous()};
}

detail::GroupTables detail::group_in_samples(const at::Tensor& index, const c10::SymInt& size) {
  auto [numbers, order, offsets] = segments::GroupCells::call(index, size, /*batched=*/true);
  return {.index = std::move(numbers), .order = std::move(order), .offsets = std::move(offsets)};
}

int64_t detail::checked_cell_count(const char* op, const char* name, at::IntArrayRef shape) {
  TORCH_CHECK(!shape.empty() && shape.size() <= 1 + kMaxDimensions, op, ": ", name,
              " must hold from 1 to ", 1 + kMaxDimensions, " sizes, got ", shape);
  TORCH_CHECK(fits_in_rows(shape), op, ": ", name, " must not be negative, and must give at most ",
              kMaxRows, " groups, got ", shape);
  return c10::multiply_integers(shape);
}

Grouping group_by_index(const at::Tensor& index, c10::SymIntArrayRef size) {
  return segments::without_coords(segments::GroupCells::call(index, size, /*batched=*/false));
}

Grouping group_by_offsets(const at::Tensor& offsets, const c10::SymInt& rows) {
  return segments::without_coords(segments::GroupByOffsets::call(offsets, rows));
}

at::Tensor rank_in_group(const Grouping& groups) {
  return segments::RankInGroup::call(groups.point_to_voxel(), groups.order(), groups.offsets());
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.segments");
  segments::GroupCells::define(library, {"(Tensor index, SymInt[] size, bool batched)"
                                         " -> (Tensor groups, Tensor order, Tensor starts)"});
  segments::GroupByOffsets::define(
      library, {"(Tensor offsets, SymInt rows) -> (Tensor groups, Tensor order, Tensor starts)"});
  segments::RankInGroup::define(library,
                                {"(Tensor index, Tensor order, Tensor offsets) -> Tensor"});
}

}  // namespace voxops
