#include "voxops/ops/common/argument.h"

#include <ATen/ops/aminmax.h>
#include <ATen/ops/stack.h>

#include "voxops/ops/common/limits.h"

#define CHECK_ARGUMENT(condition, ...) \
  TORCH_CHECK(condition, op_, ": ", name_, " must ", __VA_ARGS__)

namespace voxops {

std::string name_of(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

bool is_supported_float(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kDouble || dtype == at::kHalf ||
         dtype == at::kBFloat16;
}

bool is_index(at::ScalarType dtype) {
  return dtype == at::kInt || dtype == at::kLong;
}

Argument::Argument(const char* op, const char* name, const at::Tensor& tensor)
    : op_(op), name_(name), tensor_(&tensor) {
  CHECK_ARGUMENT(tensor.defined(), "be a tensor, got None");
  CHECK_ARGUMENT(tensor.layout() == at::kStrided && !tensor.is_nested(), "be a dense tensor");
}

const Argument& Argument::dims(int64_t dims) const {
  CHECK_ARGUMENT(tensor_->dim() == dims, "be ", dims, "-dimensional, got shape ",
                 tensor_->sym_sizes());
  // A symbolic size is checked when the operator runs.
  const int64_t rows = dims == 0 ? 0 : tensor_->sym_size(0).maybe_as_int().value_or(0);
  CHECK_ARGUMENT(rows <= kMaxRows, "have at most ", kMaxRows, " rows, got ", rows);
  return *this;
}

const Argument& Argument::columns(int64_t least, int64_t most) const {
  const int64_t columns = tensor_->sym_size(1).maybe_as_int().value_or(least);
  CHECK_ARGUMENT(columns >= least, "have at least ", least, " column(s), got shape ",
                 tensor_->sym_sizes());
  CHECK_ARGUMENT(columns <= most, "have at most ", most, " columns, got shape ",
                 tensor_->sym_sizes());
  return *this;
}

const Argument& Argument::shape(at::IntArrayRef shape) const {
  CHECK_ARGUMENT(tensor_->sizes() == shape, "have shape ", shape, ", got ", tensor_->sizes());
  return *this;
}

const Argument& Argument::dtype(at::ScalarType dtype) const {
  CHECK_ARGUMENT(tensor_->scalar_type() == dtype, "be ", name_of(dtype), ", got ",
                 name_of(tensor_->scalar_type()));
  return *this;
}

const Argument& Argument::floating() const {
  CHECK_ARGUMENT(is_supported_float(tensor_->scalar_type()),
                 "be float16, bfloat16, float32 or float64, got ", name_of(tensor_->scalar_type()));
  return *this;
}

const Argument& Argument::index() const {
  CHECK_ARGUMENT(is_index(tensor_->scalar_type()), "be int32 or int64, got ",
                 name_of(tensor_->scalar_type()));
  return *this;
}

const Argument& Argument::same_device(const Argument& other) const {
  CHECK_ARGUMENT(tensor_->device() == other.tensor_->device(), "be on the same device as ",
                 other.name_, " (", other.tensor_->device(), "), got ", tensor_->device());
  return *this;
}

const Argument& Argument::same_rows(const Argument& other) const {
  const c10::SymInt rows = other.tensor_->sym_size(0);
  CHECK_ARGUMENT(
      tensor_->dim() > 0 && tensor_->sym_size(0).sym_eq(rows).expect_true(__FILE__, __LINE__),
      "have as many rows as ", other.name_, " (", rows, "), got shape ", tensor_->sym_sizes());
  return *this;
}

const Argument& Argument::values_in(int64_t least, int64_t end) const {
  if (tensor_->numel() > 0) {
    const auto [low, high] = at::aminmax(*tensor_);
    const at::Tensor bounds = at::stack({low, high}).to(at::kCPU, at::kLong);
    const int64_t* found = bounds.const_data_ptr<int64_t>();
    CHECK_ARGUMENT(found[0] >= least && found[1] < end, "hold values in [", least, ", ", end,
                   "), got values from ", found[0], " to ", found[1]);
  }
  return *this;
}

}  // namespace voxops
