#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "support/sorted_rows.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::portable {
namespace {

using at::Tensor;

/// The entries of a table that are looked up together. It bounds the scratch memory.
constexpr int64_t kEntriesPerChunk = 1 << 20;

/// Finds rows of any width by a binary search for each column, as no integer holds a whole row.
///
/// Among the sorted rows, those that agree in their first columns are consecutive, so the position
/// of the first one can stand for those columns. That position and the next column make one int64
/// key, and the keys ascend.
class RowSearch {
 public:
  /// `coords` holds at least one row, and none twice.
  explicit RowSearch(const Tensor& coords) : order_(lexicographic_order(coords)) {
    Tensor prefix = order_.new_zeros({1});
    for (const Tensor& column : coords.index_select(0, order_).unbind(1)) {
      const Tensor& keys = keys_.emplace_back(key_of(prefix, column));
      prefix = at::searchsorted(keys, keys);
    }
  }

  /// int64 [M, K]: the row that equals query m plus move k, or -1. Both matrices are int64.
  Tensor find(const Tensor& queries, const Tensor& moves) const {
    Tensor prefix = order_.new_zeros({1});
    Tensor found = order_.new_ones({1}, at::kBool);
    for (int64_t column = 0; column < std::ssize(keys_); ++column) {
      const Tensor values = queries.narrow(1, column, 1).add(moves.select(1, column)).flatten();
      const Tensor wanted = key_of(prefix, values);
      prefix = at::searchsorted(keys_[column], wanted).clamp_max(order_.size(0) - 1);
      // A value outside int32 would spill into the prefix, and might match another row.
      const Tensor fits = values.ge(INT32_MIN).logical_and(values.le(INT32_MAX));
      found = found.logical_and(fits).logical_and(keys_[column].index_select(0, prefix).eq(wanted));
    }
    return order_.index_select(0, prefix).where(found, -1).view({queries.size(0), moves.size(0)});
  }

 private:
  static Tensor key_of(const Tensor& prefix, const Tensor& values) {
    return prefix.mul(int64_t{1} << 32).add(values);
  }

  Tensor order_;
  std::vector<Tensor> keys_;  ///< for each column, the keys of the sorted rows
};

/// It ignores the plan, which a vendor's own planner may have made.
Tensor neighbor_search(const Tensor& coords, at::TensorList /*plan*/, const Tensor& queries,
                       at::ArrayRef<int32_t> offsets) {
  const Tensor steps = at::tensor(offsets).view({-1, coords.size(1) - 1});
  const int64_t volume = steps.size(0);
  Tensor neighbors = queries.new_full({queries.size(0), volume}, -1);
  if (coords.size(0) == 0) {
    return neighbors;
  }
  const Tensor moves = at::constant_pad_nd(steps, {1, 0}).to(coords.device(), at::kLong);
  const RowSearch search(coords);
  const int64_t chunk = std::max<int64_t>(kEntriesPerChunk / volume, 1);
  for (int64_t first = 0; first < queries.size(0); first += chunk) {
    neighbors.slice(0, first, first + chunk)
        .copy_(search.find(queries.slice(0, first, first + chunk).to(at::kLong), moves));
  }
  return neighbors;
}

}  // namespace

REGISTER_PORTABLE_IMPL(neighbor_search_impl, neighbor_search);

}  // namespace voxops::portable
