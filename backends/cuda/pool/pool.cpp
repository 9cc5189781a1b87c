#include "pool/pool.h"

#include "support/tensors.h"
#include "voxops/ops/pool/pool_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

PoolArguments pool_arguments(const Tensor& source, const Tensor& table, const Tensor& output) {
  return {.source = source.const_data_ptr(),
          .source_rows = rows_of(source),
          .type = float_type_of(source),
          .channels = source.size(1),
          .table = table.const_data_ptr<int32_t>(),
          .rows = rows_of(table),
          .volume = static_cast<int>(table.size(1)),
          .output = output.mutable_data_ptr()};
}

std::tuple<Tensor, Tensor, Tensor> pool_forward(const Tensor& features, const Tensor& neighbors,
                                                reduce_t reduce, bool with_winners) {
  Context context;
  const Tensor output = allocate({neighbors.size(0), features.size(1)}, features.scalar_type());
  const Tensor counts = allocate({neighbors.size(0)}, at::kInt);
  const Tensor winners = with_winners ? allocate(output.sizes(), at::kInt) : Tensor();
  launch_pool_forward(context, pool_arguments(features, neighbors, output), reduce,
                      counts.mutable_data_ptr<int32_t>(),
                      with_winners ? winners.mutable_data_ptr<int32_t>() : nullptr);
  return {output, counts, winners};
}

Tensor pool_backward(const Tensor& grad, const Tensor& reverse, const std::optional<Tensor>& counts,
                     const std::optional<Tensor>& winners) {
  Context context;
  Tensor output = allocate({reverse.size(0), grad.size(1)}, grad.scalar_type());
  launch_pool_backward(context, pool_arguments(grad, reverse, output),
                       counts ? counts->const_data_ptr<int32_t>() : nullptr,
                       winners ? winners->const_data_ptr<int32_t>() : nullptr);
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(pool_forward_impl, CUDA, pool_forward);
REGISTER_DEVICE_IMPL(pool_backward_impl, CUDA, pool_backward);

}  // namespace voxops::cuda
