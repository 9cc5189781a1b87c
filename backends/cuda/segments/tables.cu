#include "segments/segments.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

__global__ void write_cell_numbers(const __grid_constant__ CellsView cells, int32_t* numbers) {
  for_each_item(cells.rows(), [&](int row) { numbers[row] = cells.number_of(row); });
}

__global__ void write_run_tables(RunTables tables) {
  for_each_item(tables.entries(),
                [&](int entry) { tables.fill(entry, tables.groups.first_reaching(entry)); });
}

__global__ void write_group_ranks(GroupingView groups, int32_t* ranks) {
  for_each_item(groups.points, [&](int position) { write_rank(groups, position, ranks); });
}

}  // namespace

void launch_number_cells(const Context& context, const CellsView& cells, int32_t* numbers) {
  launch<write_cell_numbers>(context, "write_cell_numbers", cells.rows(), cells, numbers);
}

void launch_fill_run_tables(const Context& context, const RunTables& tables) {
  launch<write_run_tables>(context, "write_run_tables", tables.entries(), tables);
}

void launch_rank_in_group(const Context& context, const GroupingView& groups, int32_t* ranks) {
  launch<write_group_ranks>(context, "write_group_ranks", groups.points, groups, ranks);
}

}  // namespace voxops::cuda
