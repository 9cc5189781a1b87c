#pragma once

#include "support/context.h"
#include "voxops/ops/common/reduction.h"

namespace voxops::cuda {

/// Rows of `source`, gathered through `table` into as many rows of `output` as the table has.
struct PoolArguments {
  const void* source;
  int source_rows;
  FloatType type;
  int64_t channels;
  const int32_t* table;
  int rows;
  int volume;
  void* output;
};

/// Also writes each row's number of neighbours to `counts`. For a maximum, it writes the offset
/// that won each output to `winners`, unless that is null.
void launch_pool_forward(Context& context, const PoolArguments& arguments, reduce_t reduce,
                         int32_t* counts, int32_t* winners);

/// Gathers the gradient through the reverse table. Pass the forward pass's `counts` for a mean, its
/// `winners` for a maximum, and null otherwise.
void launch_pool_backward(Context& context, const PoolArguments& arguments, const int32_t* counts,
                          const int32_t* winners);

}  // namespace voxops::cuda
