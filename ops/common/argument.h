#pragma once

#include <ATen/core/Tensor.h>

#include <string>

namespace voxops {

/// Chained checks of one tensor argument. A failure names the operator, the argument, what was
/// expected and what was received.
class Argument {
 public:
  /// Checks that the tensor is defined and dense.
  Argument(const char* op, const char* name, const at::Tensor& tensor);

  /// Has `dims` dimensions, and at most kMaxRows rows.
  const Argument& dims(int64_t dims) const;
  /// Has from `least` to `most` columns. Check dims(2) first.
  const Argument& columns(int64_t least, int64_t most = INT64_MAX) const;
  const Argument& shape(at::IntArrayRef shape) const;

  const Argument& dtype(at::ScalarType dtype) const;
  /// float16, bfloat16, float32 or float64.
  const Argument& floating() const;
  /// int32 or int64.
  const Argument& index() const;

  const Argument& same_device(const Argument& other) const;
  const Argument& same_rows(const Argument& other) const;

  /// Every value lies in [least, end). Waits for the device.
  const Argument& values_in(int64_t least, int64_t end) const;

 private:
  const char* op_;
  const char* name_;
  const at::Tensor* tensor_;
};

/// The name that Python users know, such as float32.
std::string name_of(at::ScalarType dtype);

bool is_supported_float(at::ScalarType dtype);
bool is_index(at::ScalarType dtype);

namespace detail {

/// Checks only that the tensor is defined and dense, so that its sizes may be read.
inline void check_dense(const char* op, const char* name, const at::Tensor& tensor) {
  const Argument checked(op, name, tensor);
}

}  // namespace detail

}  // namespace voxops
