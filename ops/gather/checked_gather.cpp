#include "voxops/ops/gather/checked_gather.h"

#include <ATen/OpMathType.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/row_counts.h"

namespace voxops::gathering {
namespace {

BatchShape checked_feature_shape(at::IntArrayRef features, bool channels_first) {
  const bool is_batch = features.size() == 3;
  TORCH_CHECK(is_batch || (features.size() == 2 && !channels_first), kGather, ": features must be ",
              channels_first ? "[B, C, N] with channels_first" : "[N, C] or [B, N, C]",
              ", got shape ", features);
  const BatchShape batch = is_batch ? BatchShape::of(features, channels_first)
                                    : BatchShape::of({1, features[0], features[1]}, false);
  TORCH_CHECK(detail::fits_in_rows({batch.samples, batch.rows}), kGather,
              ": features must have at most ", kMaxRows, " rows in all, got shape ", features);
  TORCH_CHECK(batch.channels <= kMaxRows, kGather, ": features must have at most ", kMaxRows,
              " channels, got shape ", features);
  return batch;
}

}  // namespace

CheckedGather::CheckedGather(at::IntArrayRef features, const at::Tensor& rows, bool is_weighted,
                             bool channels_first)
    : rows_(&rows), features_(checked_feature_shape(features, channels_first)) {
  Argument(kGather, "rows", rows).index();
  const int64_t batch_axes = std::ssize(features) - 2;
  TORCH_CHECK(batch_axes == 0 || (rows.dim() > 0 && rows.size(0) == features_.samples), kGather,
              ": rows must start with an axis for the ", features_.samples,
              " samples of features, got shape ", rows.sizes());
  TORCH_CHECK(!is_weighted || rows.dim() > batch_axes, kGather,
              ": rows must end with an axis for the weights to sum over, got shape ", rows.sizes());
  TORCH_CHECK(detail::fits_in_rows(rows.sizes()), kGather, ": rows must have at most ", kMaxRows,
              " entries, got shape ", rows.sizes());

  const at::IntArrayRef kept = rows.sizes().slice(0, rows.dim() - (is_weighted ? 1 : 0));
  results_ = c10::multiply_integers(kept.slice(batch_axes));
  terms_ = is_weighted ? rows.size(-1) : 1;
  result_shape_.assign(kept.begin(), kept.end());
  result_shape_.insert(channels_first ? result_shape_.begin() + 1 : result_shape_.end(),
                       features_.channels);
}

at::Tensor CheckedGather::rows() const {
  return shaped(*rows_, {features_.samples, results_, terms_});
}

at::Tensor CheckedGather::features(const at::Tensor& features) const {
  Argument(kGather, "rows", *rows_).same_device(Argument(kGather, "features", features));
  return shaped(features, features_.with_rows(features_.rows));
}

at::Tensor CheckedGather::grad(const at::Tensor& grad) const {
  Argument(kGather, "grad", grad).floating().shape(result_shape_);
  return shaped(grad, features_.with_rows(results_));
}

std::optional<at::Tensor> CheckedGather::weights(const std::optional<at::Tensor>& weights,
                                                 const at::Tensor& values) const {
  if (!weights) {
    return std::nullopt;
  }
  Argument(kGather, "weights", *weights)
      .floating()
      .shape(rows_->sizes())
      .same_device(Argument(kGather, "rows", *rows_));
  const at::ScalarType dtype = at::toOpMathType(values.scalar_type());
  return shaped(weights->scalar_type() == dtype ? *weights : weights->to(dtype),
                {features_.samples, results_, terms_});
}

at::Tensor shaped(const at::Tensor& tensor, at::IntArrayRef shape) {
  return tensor.sizes() == shape ? tensor.contiguous() : tensor.contiguous().view(shape);
}

}  // namespace voxops::gathering
