#pragma once

// How an operator joins torch.ops.voxops, and how C++ calls it there.

#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "voxops/ops/common/derivative.h"
#include "voxops/ops/common/torch_operator.h"

namespace voxops::detail {

/// A string literal as a template argument.
template <size_t kSize>
struct Literal {
  char text[kSize]{};
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Literal(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text); }
};

struct Definition {
  /// The schema without the name, such as "(Tensor rows) -> Tensor".
  const char* signature;
  /// The arguments that autocast casts down, as for torch's convolutions. It leaves all others
  /// alone, since positions must keep their precision and reductions accumulate in float32 anyway.
  std::vector<std::string_view> lowered{};
};

/// Registers the schema and the autocast rule. Operator::define() calls it.
void define_schema(torch::Library& library, const char* name, const Definition& definition);

/// The autograd kernel that raises when a gradient is asked of it.
torch::CppFunction no_derivative();

/// Autograd saves an absent tensor as an undefined one. This turns it back into an argument.
inline std::optional<at::Tensor> if_defined(const at::Tensor& saved) {
  return saved.defined() ? std::optional(saved) : std::nullopt;
}

template <Literal kName, auto kKernel>
struct Operator;

/// The operator voxops::kName. Its kernel checks the arguments and calls an `_impl`. The kernel is
/// registered once, for all devices, so that the device table alone picks the backend.
template <Literal kName, class Result, class... Arguments, Result (*kKernel)(Arguments...)>
struct Operator<kName, kKernel> {
  /// Calls it through the dispatcher, so that autocast, autograd and tracers see the call.
  static Result call(Arguments... arguments) {
    static const auto& handle =
        torch_operator<kKernel>((std::string("voxops::") + kName.text).c_str());
    return handle.call(std::forward<Arguments>(arguments)...);
  }

  /// The same, for a caller that records the derivative itself or needs none.
  static Result call_below_autograd(Arguments... arguments) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return call(std::forward<Arguments>(arguments)...);
  }

  /// Defines it with no derivative.
  static void define(torch::Library& library, const Definition& definition) {
    define_with(library, definition, no_derivative());
  }

  /// Defines it with a derivative. If a tensor argument needs one, `Gradient::apply` runs in its
  /// place with the same arguments, as that of a torch::autograd::Function does.
  template <class Gradient>
  static void define(torch::Library& library, const Definition& definition) {
    define_with(library, definition, kernel<with_gradient<Gradient>>());
  }

  /// Defines one that only calls other operators, and inherits their derivatives and fake rules.
  static void define_composite(torch::Library& library, const Definition& definition) {
    define_schema(library, kName.text, definition);
    library.impl(kName.text, c10::DispatchKey::CompositeImplicitAutograd, kernel<kKernel>());
  }

 private:
  static void define_with(torch::Library& library, const Definition& definition,
                          torch::CppFunction autograd) {
    define_schema(library, kName.text, definition);
    library.impl(kName.text, c10::DispatchKey::CompositeExplicitAutograd, kernel<kKernel>());
    library.impl(kName.text, c10::DispatchKey::Autograd, std::move(autograd));
  }

  template <class Argument>
  static bool is_recorded(const Argument& argument) {
    if constexpr (std::is_same_v<Argument, at::Tensor> ||
                  std::is_same_v<Argument, std::optional<at::Tensor>>) {
      return needs_derivative(argument);
    }
    return false;
  }

  template <class Gradient>
  static Result with_gradient(Arguments... arguments) {
    if (!(is_recorded(arguments) || ...)) {
      return call_below_autograd(std::forward<Arguments>(arguments)...);
    }
    auto outputs = Gradient::apply(arguments...);
    if constexpr (std::is_same_v<decltype(outputs), Result>) {
      return outputs;
    } else {  // An autograd function returns several tensors as a vector, an operator as a tuple.
      return [&]<size_t... kPlaces>(std::index_sequence<kPlaces...>) {
        return Result(std::move(outputs[kPlaces])...);
      }(std::make_index_sequence<std::tuple_size_v<Result>>());
    }
  }
};

}  // namespace voxops::detail
