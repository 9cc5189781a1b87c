#include "voxops/ops/common/reduction.h"

#include <c10/util/Exception.h>

namespace voxops {

reduce_t parse_reduction(const char* op, const char* argument, std::string_view name) {
  if (name == "sum") {
    return SUM;
  }
  if (name == "mean") {
    return MEAN;
  }
  TORCH_CHECK(name == "max", op, ": ", argument, " must be 'sum', 'mean' or 'max', got '", name,
              "'");
  return MAX;
}

}  // namespace voxops
