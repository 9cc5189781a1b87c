#pragma once

#include <ATen/core/Tensor.h>

#include <type_traits>
#include <utility>

#include "support/parallel.h"

namespace voxops::cpu {

/// `Threaded<kernel>::run` is the kernel, inside with_team() if its tensors are large enough.
template <auto kKernel>
struct Threaded;

template <class Result, class... Arguments, Result (*kKernel)(Arguments...)>
struct Threaded<kKernel> {
  static Result run(Arguments... arguments) {
    constexpr int64_t kLeastElements = 32'768;
    const auto call = [&] { return kKernel(std::forward<Arguments>(arguments)...); };
    if ((elements(arguments) + ...) < kLeastElements) {
      return call();
    }
    if constexpr (std::is_void_v<Result>) {
      with_team(call);
    } else {
      Result result;
      with_team([&] { result = call(); });
      return result;
    }
  }

 private:
  template <class Argument>
  static int64_t elements(const Argument& argument) {
    if constexpr (std::is_same_v<Argument, at::Tensor>) {
      return argument.numel();
    } else {
      return 0;
    }
  }
};

}  // namespace voxops::cpu
