#include <ATen/ops/tensor.h>

#include "support/sdk_calls.h"
#include "voxops/ops/impls.h"

namespace voxops::sim {
namespace {

using at::Tensor;

Tensor neighbor_search(const Tensor& coords, at::TensorList /*plan*/, const Tensor& queries,
                       at::ArrayRef<int32_t> host_offsets) {
  const Tensor offsets =
      at::tensor(host_offsets).view({-1, coords.size(1) - 1}).to(coords.device());
  const Session session;
  const Descriptor coords_desc("coordinates", coords);
  const Descriptor queries_desc("coordinates", queries);
  const Descriptor offsets_desc("the kernel's offsets", offsets);
  const Tensor workspace = session.workspace(simNeighborSearchWorkspaceSize, coords_desc);
  Tensor neighbors = coords.new_empty({queries.size(0), offsets.size(0)});
  check(simNeighborSearch(session.handle(), coords_desc.get(), coords.const_data_ptr<int32_t>(),
                          queries_desc.get(), queries.const_data_ptr<int32_t>(), offsets_desc.get(),
                          offsets.const_data_ptr<int32_t>(), workspace.data_ptr(),
                          workspace.nbytes(), neighbors.data_ptr<int32_t>()),
        "simNeighborSearch");
  return neighbors;
}

}  // namespace

REGISTER_DEVICE_IMPL(neighbor_search_impl, PrivateUse1, neighbor_search);

}  // namespace voxops::sim
