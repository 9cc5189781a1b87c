#pragma once

// A vendor's backend for the PrivateUse1 device. Its "hardware" is plain loops on the host.

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <voxops/ops/impls.h>

#include <vector>

namespace vendor {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Row = std::vector<int64_t>;

/// A matrix on the host, of `double` or `int64_t`.
template <class T>
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns)
      : host_(at::zeros({rows, columns}, c10::CppTypeToScalarType<T>::value)),
        data_(host_.data_ptr<T>()),
        columns_(columns) {}

  /// A copy of `tensor`, with all its axes but the first as columns.
  explicit Matrix(const Tensor& tensor)
      : Matrix(tensor.size(0), c10::multiply_integers(tensor.sizes().slice(1))) {
    host_.view(tensor.sizes()).copy_(tensor.cpu());
  }

  int64_t rows() const { return host_.size(0); }
  int64_t columns() const { return columns_; }
  T* operator[](int64_t row) const { return data_ + row * columns_; }
  std::vector<T> row(int64_t row) const { return {(*this)[row], (*this)[row + 1]}; }

  /// A copy with the dtype and the device of `like`.
  Tensor as(const at::TensorOptions& like) const { return host_.to(like); }
  void store(const Tensor& target) const {
    target.copy_(as(target.options()).view(target.sizes()));
  }

 private:
  Tensor host_;
  T* data_;
  int64_t columns_;
};

using Reals = Matrix<double>;
using Ints = Matrix<int64_t>;

/// Throws unless a plan comes back as its planner made it: these dtypes and ranks, in this order.
inline void check_plan(at::TensorList plan,
                       const std::vector<std::pair<at::ScalarType, int64_t>>& kinds) {
  TORCH_CHECK(plan.size() == kinds.size(), "vendor: a plan has ", plan.size(), " tensors");
  for (size_t part = 0; part < kinds.size(); ++part) {
    TORCH_CHECK(plan[part].scalar_type() == kinds[part].first &&
                    plan[part].dim() == kinds[part].second && plan[part].is_privateuseone(),
                "vendor: part ", part, " of a plan has changed");
  }
}

}  // namespace vendor
