// The convolution of a captured network, whose weight is packed once.

#include "convolution/tensors.h"
#include "voxops/ops/counted/counted_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

/// All that the choice of a tile depends on.
GatherProduct product_for(const Context& context, const Tensor& weight, int64_t usual_rows) {
  return {.type = float_type_of(weight),
          .path = choose_path(context, weight),
          .features = {},
          .weight = weight_of(weight),
          .neighbors = Neighbors::from_table(nullptr),
          .rows = 0,
          .order = nullptr,
          .output = {},
          .counted = {.usual_rows = static_cast<int>(std::max<int64_t>(usual_rows, 1))}};
}

/// The shape of an empty tensor, which records in a plan what its layout was chosen for.
std::array<int64_t, 3> layout_mark(const GatherProduct& product) {
  return {0, static_cast<int64_t>(product.path), product.counted.usual_rows};
}

std::vector<Tensor> packed_weight(const Tensor& weight, int64_t usual_rows) {
  Context context;
  const GatherProduct product = product_for(context, weight, usual_rows);
  std::vector<Tensor> plan;
  pack_product_weight(context, product, [&](int64_t bytes) {
    plan = {allocate({bytes}, at::kByte), allocate(layout_mark(product), at::kByte)};
    return plan[0].mutable_data_ptr();
  });
  return plan;
}

int gap_between_rows(const Tensor& matrix) {
  return matrix.is_contiguous() ? 0 : static_cast<int>(matrix.stride(0) - matrix.size(1));
}

void counted_convolution(const Tensor& features, const Tensor& weight, at::TensorList packed,
                         const Tensor& neighbors, at::TensorList plan, const Tensor& count,
                         const OptionalTensor& scale, const OptionalTensor& shift,
                         const OptionalTensor& residual, bool relu, ConvolutionHints hints,
                         const Tensor& output) {
  Context context;
  GatherProduct product = product_for(context, weight, hints.usual_rows);
  const Tensor inputs = product.path == Path::direct ? features.contiguous() : features;
  product.features = grouped(inputs, weight.size(1));
  product.features.gap = gap_between_rows(inputs);
  product.neighbors = Neighbors::from_table(neighbors.const_data_ptr<int32_t>());
  product.rows = rows_of(neighbors);
  product.order = order_in(plan, neighbors);
  product.output = {.data = output.mutable_data_ptr(),
                    .channels = static_cast<int>(output.size(1)),
                    .gap = gap_between_rows(output),
                    .plane = 1,
                    .bias = nullptr,
                    .norm = {.scale = data_or_null(scale),
                             .shift = data_or_null(shift),
                             .is_float32 = product.type != FloatType::float64},
                    .residual = data_or_null(residual),
                    .relu = relu};
  product.counted.count = count.const_data_ptr<int32_t>();
  product.counted.reuses_table = hints.reuses_table;
  if (packed.size() == 2 && packed[1].sizes().equals(layout_mark(product))) {
    product.counted.packed_weight = packed[0].mutable_data_ptr();
  }
  launch_gather_product(context, product);
}

}  // namespace

REGISTER_DEVICE_IMPL(packed_weight_impl, CUDA, packed_weight);
REGISTER_DEVICE_IMPL(counted_convolution_impl, CUDA, counted_convolution);

}  // namespace voxops::cuda
