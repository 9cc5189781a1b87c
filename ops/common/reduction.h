#pragma once

#include <string_view>

#include "voxops/registry/export.h"

namespace voxops {

/// mmcv's enum, under mmcv's names, because its `_impl` signatures use it.
enum reduce_t { SUM = 0, MEAN = 1, MAX = 2 };  // NOLINT

/// Reads "sum", "mean" or "max". Anything else is an error of the operator `op`.
VOXOPS_API reduce_t parse_reduction(const char* op, const char* argument, std::string_view name);

}  // namespace voxops
