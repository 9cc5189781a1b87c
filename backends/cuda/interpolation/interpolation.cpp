#include "interpolation/interpolation.h"

#include "support/tensors.h"
#include "voxops/ops/interpolation/interpolation_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Tensor weighted_sum(const Tensor& features, const Tensor& sources, const Tensor& weights,
                    const Tensor& offsets) {
  Context context;
  Tensor output = allocate({offsets.size(0) - 1, features.size(1)}, features.scalar_type());
  launch_weighted_sum(context, {.type = float_type_of(features),
                                .features = features.const_data_ptr(),
                                .feature_rows = rows_of(features),
                                .channels = features.size(1),
                                .sources = sources.const_data_ptr<int32_t>(),
                                .weights = weights.const_data_ptr(),
                                .offsets = offsets.const_data_ptr<int32_t>(),
                                .rows = rows_of(output),
                                .output = output.mutable_data_ptr()});
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(weighted_sum_impl, CUDA, weighted_sum);

}  // namespace voxops::cuda
