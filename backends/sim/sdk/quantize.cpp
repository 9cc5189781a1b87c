#include "internal.h"

using namespace simsdk;

SimStatus simUniqueRowsWorkspaceSize(const SimDescriptor* rows_desc, size_t* bytes) {
  *bytes = rows_desc->rows * sizeof(int32_t);
  return SIM_SUCCESS;
}

SimStatus simUniqueRows(SimHandle* handle, const SimDescriptor* rows_desc, const void* rows,
                        void* workspace, size_t workspace_bytes, int64_t* index, int64_t* inverse,
                        int32_t* count) {
  if (!fits(simUniqueRowsWorkspaceSize, rows_desc, workspace_bytes)) {
    return SIM_WORKSPACE_TOO_SMALL;
  }
  return with_integer(rows_desc, [&]<class T>(T) {
    record_launch(handle, "simUniqueRows");
    const std::span order(static_cast<int32_t*>(workspace), rows_desc->rows);
    *count = number_rows(input<T>(rows_desc, rows), order, inverse);
    for (int64_t row = rows_desc->rows - 1; row >= 0; --row) {
      index[inverse[row]] = row;
    }
    return SIM_SUCCESS;
  });
}
