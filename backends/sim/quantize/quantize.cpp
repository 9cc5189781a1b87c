#include "support/sdk_calls.h"
#include "voxops/ops/impls.h"

namespace voxops::sim {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> unique_rows(const Tensor& rows) {
  Session session;
  const Descriptor rows_desc("rows", rows);
  const Tensor workspace = session.workspace(simUniqueRowsWorkspaceSize, rows_desc);
  const Tensor index = rows.new_empty({rows.size(0)}, at::kLong);
  const Tensor inverse = rows.new_empty({rows.size(0)}, at::kLong);
  check(simUniqueRows(session.handle(), rows_desc.get(), rows.const_data_ptr(),
                      workspace.data_ptr(), workspace.nbytes(), index.data_ptr<int64_t>(),
                      inverse.data_ptr<int64_t>(), session.count_slot()),
        "simUniqueRows");
  return {trimmed(index, session.read_count()), inverse};
}

}  // namespace

REGISTER_DEVICE_IMPL(unique_rows_impl, PrivateUse1, unique_rows);

}  // namespace voxops::sim
