// Makes the PairList of a neighbour table in two passes. Each chunk of rows first counts its pairs
// for each offset, and then writes them where those counts place it.

#include <numeric>
#include <vector>

#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

std::vector<Tensor> convolution_pairs(const Tensor& table, int64_t sources) {
  const int64_t volume = table.size(1);
  const int32_t* entries = table.const_data_ptr<int32_t>();
  const Chunks chunks(table.size(0), /*cost=*/volume);
  // places[offset * chunks + chunk]: first a count, then where that chunk's pairs start.
  std::vector<int64_t> places(volume * chunks.count() + 1);
  chunks.for_each([&](Chunk chunk) {
    std::vector<int32_t> counts(volume);
    for (int64_t row = chunk.begin; row < chunk.end; ++row) {
      for (int64_t offset = 0; offset < volume; ++offset) {
        counts[offset] +=
            static_cast<uint32_t>(entries[row * volume + offset]) < static_cast<uint32_t>(sources);
      }
    }
    for (int64_t offset = 0; offset < volume; ++offset) {
      places[offset * chunks.count() + chunk.number] = counts[offset];
    }
  });
  std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});

  const Tensor pairs = allocate({places.back(), 2}, at::kInt);
  const Tensor starts = allocate({volume + 1}, at::kLong);
  for (int64_t offset = 0; offset <= volume; ++offset) {
    starts.mutable_data_ptr<int64_t>()[offset] = places[offset * chunks.count()];
  }
  chunks.for_each([&, list = static_cast<Pair*>(pairs.mutable_data_ptr())](Chunk chunk) {
    std::vector<Pair*> next(volume);
    for (int64_t offset = 0; offset < volume; ++offset) {
      next[offset] = list + places[offset * chunks.count() + chunk.number];
    }
    Pair ignored{};
    for (int row = chunk.begin; row < chunk.end; ++row) {
      for (int64_t offset = 0; offset < volume; ++offset) {
        const int32_t source = entries[row * volume + offset];
        const bool present = static_cast<uint32_t>(source) < sources;
        *select(present, next[offset], &ignored) = {source, row};
        next[offset] += static_cast<int>(present);
      }
    }
  });
  return {pairs, starts};
}

}  // namespace

REGISTER_DEVICE_IMPL(convolution_pairs_impl, CPU, Threaded<convolution_pairs>::run);

}  // namespace voxops::cpu
