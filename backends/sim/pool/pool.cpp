#include "support/sdk_calls.h"
#include "voxops/ops/impls.h"

namespace voxops::sim {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor> pool_forward(const Tensor& features, const Tensor& neighbors,
                                                reduce_t reduce, bool with_winners) {
  const Session session;
  const Tensor source = widened(features);
  const Descriptor features_desc("features", source);
  const Descriptor neighbors_desc("the kernel map", neighbors);
  const Tensor pooled = source.new_empty({neighbors.size(0), source.size(1)});
  const Tensor counts = neighbors.new_empty({neighbors.size(0)});
  const Tensor winners = with_winners ? neighbors.new_empty(pooled.sizes()) : Tensor();
  check(
      simPool(session.handle(), sdk_reduction(reduce), features_desc.get(), source.const_data_ptr(),
              neighbors_desc.get(), neighbors.const_data_ptr<int32_t>(), pooled.data_ptr(),
              counts.data_ptr<int32_t>(), with_winners ? winners.data_ptr<int32_t>() : nullptr),
      "simPool");
  return {pooled.to(features.scalar_type()), counts, winners};
}

Tensor pool_backward(const Tensor& grad, const Tensor& reverse, const std::optional<Tensor>& counts,
                     const std::optional<Tensor>& winners) {
  const Session session;
  const Tensor upstream = widened(grad);
  const Descriptor pooled_desc("the gradient", upstream);
  const Descriptor reverse_desc("the kernel map", reverse);
  const Tensor result = upstream.new_empty({reverse.size(0), grad.size(1)});
  check(simPoolBackward(session.handle(), pooled_desc.get(), upstream.const_data_ptr(),
                        reverse_desc.get(), reverse.const_data_ptr<int32_t>(),
                        counts ? counts->const_data_ptr<int32_t>() : nullptr,
                        winners ? winners->const_data_ptr<int32_t>() : nullptr, result.data_ptr()),
        "simPoolBackward");
  return result.to(grad.scalar_type());
}

}  // namespace

REGISTER_DEVICE_IMPL(pool_forward_impl, PrivateUse1, pool_forward);
REGISTER_DEVICE_IMPL(pool_backward_impl, PrivateUse1, pool_backward);

}  // namespace voxops::sim
