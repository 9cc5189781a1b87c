#include <vector>

#include "internal.h"

using namespace simsdk;

SimStatus simNeighborSearchWorkspaceSize(const SimDescriptor* coords_desc, size_t* bytes) {
  *bytes = coords_desc->rows * sizeof(int32_t);
  return SIM_SUCCESS;
}

SimStatus simNeighborSearch(SimHandle* handle, const SimDescriptor* coords_desc,
                            const int32_t* coords, const SimDescriptor* queries_desc,
                            const int32_t* queries, const SimDescriptor* offsets_desc,
                            const int32_t* offsets, void* workspace, size_t workspace_bytes,
                            int32_t* neighbors) {
  const int64_t columns = coords_desc->columns;
  if (queries_desc->columns != columns || offsets_desc->columns != columns - 1) {
    return SIM_BAD_PARAMETER;
  }
  if (!fits(simNeighborSearchWorkspaceSize, coords_desc, workspace_bytes)) {
    return SIM_WORKSPACE_TOO_SMALL;
  }
  record_launch(handle, "simNeighborSearch");
  const Matrix<const int32_t> rows = input<int32_t>(coords_desc, coords);
  const std::span order(static_cast<int32_t*>(workspace), coords_desc->rows);
  sort_rows(rows, order);

  std::vector<int64_t> wanted(columns);
  for (int64_t query = 0; query < queries_desc->rows; ++query) {
    for (int64_t offset = 0; offset < offsets_desc->rows; ++offset) {
      std::ranges::copy(input<int32_t>(queries_desc, queries)[query], wanted.begin());
      for (int64_t axis = 0; axis < columns - 1; ++axis) {
        wanted[1 + axis] += input<int32_t>(offsets_desc, offsets)[offset][axis];
      }
      const auto found = std::ranges::partition_point(order, [&](int32_t row) {
        return std::ranges::lexicographical_compare(rows[row], wanted);
      });
      *neighbors++ = found != order.end() && std::ranges::equal(rows[*found], wanted) ? *found : -1;
    }
  }
  return SIM_SUCCESS;
}
