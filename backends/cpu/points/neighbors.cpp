// A task is a small sample, or some of a large sample's packets of queries.

#include <algorithm>
#include <optional>
#include <vector>

#include "points/batch_view.h"
#include "points/packet_search.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/points/neighbors_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// A search, in a whole batch or in one sample.
template <class Real>
struct PointSearch {
  CloudView<Real> points;
  CloudView<Real> queries;
  std::optional<points::Shell<Real>> ball;
  int64_t k;
  int32_t* rows;      ///< [queries, k]
  Real* distances;    ///< [queries, k], or null for a ball
  int first_row = 0;  ///< the number that results give to the first point

  PointSearch part(RowSpan some_points, RowSpan some_queries, bool is_stacked) const {
    return {.points = points.part(some_points),
            .queries = queries.part(some_queries),
            .ball = ball,
            .k = k,
            .rows = rows + some_queries.begin * k,
            .distances = distances == nullptr ? nullptr : distances + some_queries.begin * k,
            .first_row = is_stacked ? some_points.begin : 0};
  }

  /// The slots of a query that a point can fill.
  int list_length() const { return static_cast<int>(std::min<int64_t>(k, points.size)); }

  /// Building a tree costs about as much as scanning its points for a hundred queries.
  bool needs_tree() const { return points.columns <= 3 && points.size > 128 && queries.size > 96; }

  /// Roughly the nanoseconds that a query takes.
  int64_t query_cost() const {
    const int64_t measured = needs_tree() ? 300 : points.size;
    return measured * (points.columns + 2) / 16 + 10 * k;
  }

  double nanoseconds() const {
    return static_cast<double>(query_cost()) * queries.size +
           (needs_tree() ? 30.0 * points.size : 0);
  }

  void write(int64_t query, int64_t rank, RankedRow<Real> entry) const {
    rows[query * k + rank] = entry.row < 0 ? -1 : first_row + entry.row;
    if (distances != nullptr) {
      distances[query * k + rank] = entry.score;
    }
  }

  void write_gaps(int64_t query, int64_t first_rank) const {
    for (int64_t rank = first_rank; rank < k; ++rank) {
      write(query, rank, {.score = points::kInfinite<Real>, .row = -1});
    }
  }
};

/// make_method() gives a task its TreeWalk or FullScan.
template <class Real, class MakeMethod>
void search_packets(const PointSearch<Real>& search, const MakeMethod& make_method) {
  const int packets = (search.queries.size + kPacketSize - 1) / kPacketSize;
  Chunks(packets, kPacketSize * search.query_cost()).for_each([&](Chunk chunk) {
    auto method = make_method();
    Shortlists<Real> lists(search.list_length(), search.ball);
    for (int packet = chunk.begin; packet < chunk.end; ++packet) {
      const RowSpan places = RowSpan{packet * kPacketSize, (packet + 1) * kPacketSize}.within(
          {0, search.queries.size});
      vectorized([&] {
        lists.clear();
        method.search(places, lists);
      });
      for (int lane = 0; lane < places.size(); ++lane) {
        const int query = method.query_at(places.begin + lane);
        lists.finish(lane,
                     [&](int rank, RankedRow<Real> entry) { search.write(query, rank, entry); });
        search.write_gaps(query, search.list_length());
      }
    }
  });
}

template <class Real>
void search_sample(const PointSearch<Real>& search) {
  if (search.points.size == 0 || search.queries.size == 0) {
    for (int query = 0; query < search.queries.size; ++query) {
      search.write_gaps(query, 0);
    }
  } else if (search.needs_tree()) {
    const PointTree<Real> points(search.points, TreeWalk<Real>::kLeafSize);
    std::optional<PointTree<Real>> others;
    const PointTree<Real>& queries =
        search.queries == search.points ? points
                                        : others.emplace(search.queries, TreeWalk<Real>::kLeafSize);
    search_packets(search, [&] { return TreeWalk<Real>(points, queries); });
  } else {
    search_packets(search, [&] { return FullScan<Real>(search.points, search.queries); });
  }
}

template <class Real>
void search_batch(const PointSearch<Real>& all, const SampleRows& point_rows,
                  const SampleRows& query_rows) {
  const DisjointSamples points(point_rows);
  const DisjointSamples queries(query_rows);
  queries.fill_outside(all.rows, all.k, -1);
  if (all.distances != nullptr) {
    queries.fill_outside(all.distances, all.k, points::kInfinite<Real>);
  }
  const auto part = [&](int sample) {
    return all.part(points[sample], queries[sample], /*is_stacked=*/point_rows.offsets != nullptr);
  };
  double total = 0;
  for (int sample = 0; sample < points.count(); ++sample) {
    total += part(sample).nanoseconds();
  }
  with_team_for(total, [&] {
    // A sample that could keep the other threads waiting gets them all.
    std::vector<int> small;
    for (int sample = 0; sample < points.count(); ++sample) {
      if (part(sample).nanoseconds() > total / (3 * thread_count())) {
        search_sample(part(sample));
      } else {
        small.push_back(sample);
      }
    }
    const auto cost = static_cast<int64_t>(total / std::max(points.count(), 1));
    Chunks(std::ssize(small), cost).for_each([&](Chunk chunk) {
      for (int i = chunk.begin; i < chunk.end; ++i) {
        search_sample(part(small[i]));
      }
    });
  });
}

std::tuple<Tensor, Tensor> nearest_neighbors(const Tensor& points, const Tensor& queries,
                                             const std::optional<Tensor>& point_offsets,
                                             const std::optional<Tensor>& query_offsets,
                                             int64_t k) {
  const Tensor rows = allocate(shape_per_row(queries, k), at::kInt);
  const Tensor distances = allocate(rows.sizes(), points.scalar_type());
  with_real_of(points, [&]<class Real>(Real) {
    const PointSearch<Real> search{.points = view_cloud<Real>(points),
                                   .queries = view_cloud<Real>(queries),
                                   .ball = std::nullopt,
                                   .k = k,
                                   .rows = rows.mutable_data_ptr<int32_t>(),
                                   .distances = distances.mutable_data_ptr<Real>()};
    search_batch(search, view_samples(points, point_offsets), view_samples(queries, query_offsets));
  });
  return {rows, distances};
}

Tensor ball_query(const Tensor& points, const Tensor& queries,
                  const std::optional<Tensor>& point_offsets,
                  const std::optional<Tensor>& query_offsets, double min_radius, double radius,
                  int64_t k) {
  Tensor rows = allocate(shape_per_row(queries, k), at::kInt);
  with_real_of(points, [&]<class Real>(Real) {
    const PointSearch<Real> search{.points = view_cloud<Real>(points),
                                   .queries = view_cloud<Real>(queries),
                                   .ball = points::Shell<Real>::of(min_radius, radius),
                                   .k = k,
                                   .rows = rows.mutable_data_ptr<int32_t>(),
                                   .distances = nullptr};
    search_batch(search, view_samples(points, point_offsets), view_samples(queries, query_offsets));
  });
  return rows;
}

}  // namespace

REGISTER_DEVICE_IMPL(nearest_neighbors_impl, CPU, nearest_neighbors);
REGISTER_DEVICE_IMPL(ball_query_impl, CPU, ball_query);

}  // namespace voxops::cpu
