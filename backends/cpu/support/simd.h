#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace voxops::cpu {

enum class InstructionSet : std::uint8_t { portable, avx2, avx512 };

/// The one that torch uses, so ATEN_CPU_CAPABILITY=default or avx2 forces a lower one.
InstructionSet instruction_set();

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx2,fma,f16c,bmi2"), gnu::flatten]] void run_avx2(Body body) {
  body();
}

template <class Body>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma,f16c,bmi2"), gnu::flatten]] void run_avx512(
    Body body) {
  body();
}
#endif

/// Runs `body`, compiled with all that it calls for the widest instruction set of this processor.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::avx512) {
    return run_avx512(body);
  }
  if (instruction_set() == InstructionSet::avx2) {
    return run_avx2(body);
  }
#endif
  body();
}

/// `condition ? a : b` for numbers and pointers, in a form that does not become a branch.
template <class T>
T select(bool condition, T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const auto other = std::bit_cast<Bits>(b);
  return std::bit_cast<T>(other ^
                          ((std::bit_cast<Bits>(a) ^ other) & -static_cast<Bits>(condition)));
}

/// Calls `body` with `width` as a compile-time constant if it is 3 or 4, else unchanged. The loops
/// over such short rows cost more than their work unless they are unrolled.
template <class Body>
decltype(auto) with_width(int64_t width, const Body& body) {
  if (width == 3) {
    return body(std::integral_constant<int, 3>{});
  }
  if (width == 4) {
    return body(std::integral_constant<int, 4>{});
  }
  return body(width);
}

}  // namespace voxops::cpu
