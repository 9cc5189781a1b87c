// Times a call through a device table to a kernel that does nothing. Fails above 100 ns.

#include <ATen/ops/empty.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "voxops/registry/registration.h"

namespace voxops {
namespace {

using at::Tensor;

void nothing(const Tensor& /*a*/, const Tensor& /*b*/, const Tensor& /*c*/,
             const std::optional<Tensor>& /*d*/, int /*e*/) {}

DeviceTable<decltype(nothing)> nothing_impl("nothing_impl");
REGISTER_DEVICE_IMPL(nothing_impl, CPU, nothing);

double nanoseconds_per_call() {
  constexpr int kCalls = 100'000;
  const Tensor tensor = at::empty({1});
  const std::optional<Tensor> optional = tensor;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) {
    nothing_impl(tensor, tensor, tensor, optional, call);
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         kCalls;
}

}  // namespace
}  // namespace voxops

int main() {  // NOLINT(bugprone-exception-escape)
  std::vector<double> times(51);
  std::ranges::generate(times, voxops::nanoseconds_per_call);
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  std::cout << "dispatch with four tensors: " << median << " ns a call\n";
  return median < 100 ? 0 : 1;
}
