#include "support/fill.h"

#include <algorithm>

#include "support/memory.h"
#include "support/parallel.h"

namespace voxops::cpu {
namespace {

void fill_bytes(const at::Tensor& tensor, uint8_t value) {
  constexpr int64_t kPiece = 1 << 16;
  const auto bytes = static_cast<int64_t>(tensor.nbytes());
  Chunks(bytes / kPiece + 1, /*cost=*/kPiece / 8)
      .for_each([=, data = static_cast<uint8_t*>(tensor.mutable_data_ptr())](Chunk chunk) {
        std::fill(data + chunk.begin * kPiece, data + std::min(chunk.end * kPiece, bytes), value);
      });
}

}  // namespace

void fill_with_zeros(const at::Tensor& tensor) {
  fill_bytes(tensor, 0);
}

at::Tensor all_bits_set(int64_t rows, int64_t columns) {
  at::Tensor tensor = allocate({rows, columns}, at::kInt);
  fill_bytes(tensor, UINT8_MAX);
  return tensor;
}

}  // namespace voxops::cpu
