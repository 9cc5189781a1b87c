#pragma once

// The templates exist for float and double. The contracts are in ops/points.

#include <array>
#include <cstdint>

#include "support/context.h"
#include "voxops/ops/common/sample_rows.h"
#include "voxops/ops/points/distance.h"

namespace voxops::cuda {

/// A batch of points, with a row of `columns` numbers for each.
template <class Real>
struct PointBatch {
  const Real* data;
  int columns;
  SampleRows rows;

  /// Only for clouds of up to three columns.
  constexpr points::Position<Real> position(int64_t row) const {
    return points::Position<Real>::of(data + row * columns, columns);
  }
};

/// The result of sampling, and which of its entries each sample fills.
struct Picks {
  int32_t* rows;
  SampleRows slots;
};

/// Sampling with one block for each sample, which visits all of its points for every pick.
template <class Real>
void launch_block_sampling(Context& context, const PointBatch<Real>& cloud, const Picks& picks);

/// The same, with a row of each sample's square matrix of `distances` in place of a position.
template <class Real>
void launch_matrix_sampling(Context& context, const PointBatch<Real>& distances,
                            const Picks& picks);

/// Sampling by the whole device, many picks at a time.
template <class Real>
void launch_round_sampling(Context& context, const PointBatch<Real>& cloud, const Picks& picks);

/// What every search takes. There is at least one query, and `k` is positive.
template <class Real>
struct Search {
  PointBatch<Real> points;
  PointBatch<Real> queries;
  int k;
  int32_t* rows;  ///< [queries, k]
};

/// Also writes the squared `distances` [queries, k].
template <class Real>
void launch_nearest_neighbors(Context& context, const Search<Real>& search, Real* distances);

/// Finds the lowest rows whose squared distances lie in `shell`.
template <class Real>
void launch_ball_query(Context& context, const Search<Real>& search, points::Shell<Real> shell);

/// The tensors of neighbor_pulls_impl.
template <class Real>
struct PullArguments {
  PointBatch<Real> points;
  PointBatch<Real> queries;
  int k;
  const int32_t* rows;
  const Real* grad;
  Real* pulls;
  int32_t* sources;
};

template <class Real>
void launch_neighbor_pulls(Context& context, const PullArguments<Real>& arguments);

/// The table of a voxel query, and where each query looks in it.
struct VoxelWindows {
  const int32_t* table;
  std::array<int64_t, 4> table_shape;
  const int32_t* cells;          ///< [queries, 4]: each query's sample and cell
  std::array<int64_t, 3> reach;  ///< each below 2^32
};

/// Finds the first rows of each query's window that lie within `radius`, in the table's order.
template <class Real>
void launch_voxel_query(Context& context, const Search<Real>& search, const VoxelWindows& windows,
                        Real radius);

}  // namespace voxops::cuda
