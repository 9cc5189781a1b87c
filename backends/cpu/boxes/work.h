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
  with_team_for(static_cast<double>(items * cost), [&] { Chunks(items, cost).for_each(body); });
}

}  // namespace voxops::cpu
