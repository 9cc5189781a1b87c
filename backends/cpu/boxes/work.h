#pragma once

// What the box kernels share: a gate for threads that looks at the work.

#include <cstdint>

#include "support/parallel.h"

namespace voxops::cpu {

/// Roughly the nanoseconds that loading a turned box takes, most of them for its sine and cosine.
inline constexpr int64_t kBoxLoadCost = 30;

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
