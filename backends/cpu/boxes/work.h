#pragma once

// What the box kernels share: their dtypes, and a gate for threads that looks at the work.

#include <ATen/core/Tensor.h>

#include "support/parallel.h"

namespace voxops::cpu {

/// Roughly the nanoseconds that loading a turned box takes, most of them for its sine and cosine.
inline constexpr int64_t kBoxLoadCost = 30;

/// Calls `body` with a value of the dtype of `boxes`, which is float32 or float64.
template <class Body>
void with_box_dtype(const at::Tensor& boxes, const Body& body) {
  if (boxes.scalar_type() == at::kDouble) {
    body(double{});
  } else {
    body(float{});
  }
}

/// Chunks(items, cost).for_each(body), with a team of threads if the work is worth gathering one.
template <class Body>
void for_each_chunk_of_boxes(int64_t items, int64_t cost, const Body& body) {
  constexpr int64_t kLeastNanoseconds = 100'000;
  const auto run = [&] { Chunks(items, cost).for_each(body); };
  if (items * cost < kLeastNanoseconds) {
    run();
  } else {
    with_team(run);
  }
}

}  // namespace voxops::cpu
