#include "support/simd.h"

#include <ATen/Version.h>

#include <string>

namespace voxops::cpu {
namespace {

InstructionSet detect() {
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") {
    return InstructionSet::avx512;
  }
  return capability == "AVX2" ? InstructionSet::avx2 : InstructionSet::portable;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet detected = detect();
  return detected;
}

}  // namespace voxops::cpu
