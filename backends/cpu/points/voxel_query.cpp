#include <algorithm>
#include <array>
#include <limits>

#include "points/batch_view.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/points/neighbors_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// The table of a voxel query, and how far a query looks on each spatial axis.
struct CellTable {
  const int32_t* entries;
  at::IntArrayRef shape;
  at::IntArrayRef reach;

  /// Calls visit(entry) for the cells around `cell` in order, until it returns false.
  template <class Visit>
  void visit_window(const int32_t* cell, const Visit& visit) const {
    if (cell[0] < 0 || cell[0] >= shape[0]) {
      return;
    }
    std::array<int64_t, 3> begin{};
    std::array<int64_t, 3> end{};
    for (int axis = 0; axis < 3; ++axis) {
      begin[axis] = std::max<int64_t>(cell[axis + 1] - reach[axis], 0);
      end[axis] = std::min(cell[axis + 1] + reach[axis] + 1, shape[axis + 1]);
      if (begin[axis] >= end[axis]) {
        return;
      }
    }
    for (int64_t i = begin[0]; i < end[0]; ++i) {
      for (int64_t j = begin[1]; j < end[1]; ++j) {
        const int32_t* line = entries + ((cell[0] * shape[1] + i) * shape[2] + j) * shape[3];
        if (!std::all_of(line + begin[2], line + end[2], visit)) {
          return;
        }
      }
    }
  }

  /// The most cells in a window.
  int64_t window_size() const {
    const auto width = [&](int axis) { return std::min(2 * reach[axis] + 1, shape[axis + 1]); };
    return shape[0] == 0 ? 0 : width(0) * width(1) * width(2);
  }
};

Tensor voxel_query(const Tensor& points, const Tensor& queries, const Tensor& table,
                   const Tensor& cells, at::IntArrayRef reach, double radius, int64_t k) {
  Tensor result = allocate({queries.size(0), k}, at::kInt);
  int32_t* rows = result.mutable_data_ptr<int32_t>();
  const int32_t* query_cells = cells.const_data_ptr<int32_t>();
  const CellTable grid{
      .entries = table.const_data_ptr<int32_t>(), .shape = table.sizes(), .reach = reach};
  with_real_of(points, [&]<class Real>(Real) {
    const CloudView<Real> cloud = view_cloud<Real>(points);
    const CloudView<Real> centres = view_cloud<Real>(queries);
    const Real limit =
        std::min(points::Shell<Real>::of(0, radius).outer, std::numeric_limits<Real>::max());
    const auto search = [&](int query) {
      int32_t* found = rows + query * k;
      int32_t* end = found + k;
      const points::Position<Real> centre = centres.position(query);
      grid.visit_window(query_cells + 4 * int64_t{query}, [&](int32_t row) {
        if (row >= 0 && row < cloud.size &&
            points::squared_distance(centre, cloud.position(row)) <= limit) {
          *found++ = row;
        }
        return found != end;
      });
      std::fill(found, end, -1);
    };
    for_each_chunk_with_team(centres.size, /*cost=*/2 * grid.window_size() + k, [&](Chunk chunk) {
      for (int query = chunk.begin; query < chunk.end; ++query) {
        search(query);
      }
    });
  });
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(voxel_query_impl, CPU, voxel_query);

}  // namespace voxops::cpu
