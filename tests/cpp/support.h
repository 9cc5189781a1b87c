#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/tensor.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace voxops::test {

/// The device under test.
c10::Device device();

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;

inline constexpr std::array kFloatTypes{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};
inline constexpr std::array kIndexTypes{at::kInt, at::kLong};

/// A tensor on the device, with `columns` values to a row, or a vector if there are none.
inline at::Tensor make(const Reals& values, at::ScalarType dtype, int64_t columns = 0) {
  const at::Tensor flat = at::tensor(values).to(dtype);
  return (columns == 0 ? flat : flat.view({flat.size(0) / columns, columns})).to(device());
}

/// Seeded whole numbers in [low, end) on the device. Those within 256 of zero are exact in every
/// dtype that the tests use.
inline at::Tensor random(int64_t low, int64_t end, at::IntArrayRef shape, at::ScalarType dtype,
                         uint64_t seed = 1) {
  return at::randint(low, end, shape, at::detail::createCPUGenerator(seed)).to(dtype).to(device());
}

/// A contiguous copy that starts one element into its memory, where no wider load is aligned.
inline at::Tensor unaligned(const at::Tensor& tensor) {
  return tensor.new_empty({1 + tensor.numel()}).slice(0, 1).view(tensor.sizes()).copy_(tensor);
}

template <class T>
std::vector<T> values_as(const at::Tensor& tensor) {
  const at::Tensor host = tensor.detach().cpu().to(c10::CppTypeToScalarType<T>::value).contiguous();
  return {host.const_data_ptr<T>(), host.const_data_ptr<T>() + host.numel()};
}

inline Ints ints(const at::Tensor& tensor) {
  return values_as<int64_t>(tensor);
}

inline Reals reals(const at::Tensor& tensor) {
  return values_as<double>(tensor);
}

/// Each distinct row of a matrix, sorted, with the positions where it stands.
inline std::map<Ints, Ints> members(const at::Tensor& rows) {
  const Ints flat = ints(rows);
  const int64_t columns = rows.size(1);
  std::map<Ints, Ints> found;
  for (int64_t row = 0; row < rows.size(0); ++row) {
    found[Ints(flat.begin() + row * columns, flat.begin() + (row + 1) * columns)].push_back(row);
  }
  return found;
}

/// Succeeds if `call` throws an error whose message holds each of `parts`.
inline testing::AssertionResult fails_with(const std::function<void()>& call,
                                           const std::vector<std::string>& parts) {
  try {
    call();
  } catch (const c10::Error& error) {
    for (const std::string& part : parts) {
      if (error.msg().find(part) == std::string::npos) {
        return testing::AssertionFailure() << '"' << error.msg() << "\" lacks \"" << part << '"';
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace voxops::test
