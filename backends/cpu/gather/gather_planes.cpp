// A task takes a *slab*: a few planes of one sample. Where it adds up terms, it keeps the slab's
// points with their channels side by side, so that one vector instruction serves each use.

#include <algorithm>
#include <vector>

#include "gather/gather.h"
#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/parallel.h"
#include "support/simd.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

constexpr int kSlabPlanes = 8;
/// So many results change their layout at a time, within the first-level cache.
constexpr int kSlabTile = 256;

struct Slab {
  int sample;
  int64_t first_plane;  ///< among those of all samples
  int planes;           ///< fewer than kSlabPlanes in a sample's last slab
  RowSpan results;      ///< the part of the sample's results that this task takes
};

/// Threads call body(slab) for every slab, and for each stretch of `length` of its results.
template <class Body>
void for_each_slab(const BatchShape& results, int64_t length, int64_t terms, const Body& body) {
  const int64_t slabs = (results.channels + kSlabPlanes - 1) / kSlabPlanes;
  const int64_t stretches = (results.rows + length - 1) / length;
  const int64_t cost = std::min(length, results.rows) * (kSlabPlanes / 2 + terms);
  Chunks(results.samples * slabs * stretches, cost).for_each([=](Chunk chunk) {
    for (int64_t task = chunk.begin; task < chunk.end; ++task) {
      const int64_t sample = task / stretches / slabs;
      const int64_t channel = task / stretches % slabs * kSlabPlanes;
      const int64_t begin = task % stretches * length;
      const Slab slab{
          .sample = static_cast<int>(sample),
          .first_plane = sample * results.channels + channel,
          .planes = static_cast<int>(std::min<int64_t>(kSlabPlanes, results.channels - channel)),
          .results = {static_cast<int>(begin),
                      static_cast<int>(std::min(begin + length, results.rows))}};
      body(slab);
    }
  });
}

/// A slab's channels of one point or result.
template <class T>
using SlabRow = Accumulator<Real<T>, /*kMax=*/false, kSlabPlanes>;

/// Some columns of a slab's planes, which are `stride` values apart.
template <class T>
struct SlabPlanes {
  using Wide = Real<std::remove_const_t<T>>;

  T* start;
  int64_t stride;
  int planes;

  /// Copies `count` columns to [count, kSlabPlanes]. The last plane stands in for missing ones.
  void interleave(int count, Wide* __restrict rows) const {
    T* from[kSlabPlanes];
    for (int plane = 0; plane < kSlabPlanes; ++plane) {
      from[plane] = start + std::min(plane, planes - 1) * stride;
    }
#pragma omp simd
    for (int64_t column = 0; column < count; ++column) {
#pragma GCC unroll 8
      for (int plane = 0; plane < kSlabPlanes; ++plane) {
        rows[column * kSlabPlanes + plane] = static_cast<Wide>(from[plane][column]);
      }
    }
  }

  /// The reverse. A whole slab is written in one pass, which the compiler turns into shuffles.
  void deinterleave(int count, const Wide* __restrict rows) const {
    if (planes < kSlabPlanes) {
      for (int plane = 0; plane < planes; ++plane) {
        for (int64_t column = 0; column < count; ++column) {
          start[plane * stride + column] = static_cast<T>(rows[column * kSlabPlanes + plane]);
        }
      }
      return;
    }
    T* const to = start;
    const int64_t step = stride;
#pragma omp simd
    for (int64_t column = 0; column < count; ++column) {
#pragma GCC unroll 8
      for (int plane = 0; plane < kSlabPlanes; ++plane) {
        to[plane * step + column] = static_cast<T>(rows[column * kSlabPlanes + plane]);
      }
    }
  }
};

/// The planes of `slab` in a tensor whose planes have `length` columns, from one of those on.
template <class T>
SlabPlanes<T> planes_of(const Slab& slab, T* tensor, int64_t length, int64_t column = 0) {
  return {.start = tensor + slab.first_plane * length + column,
          .stride = length,
          .planes = slab.planes};
}

template <class T>
void blend_slab(const GatherView& view, const Slab& slab, const T* features, const Real<T>* weights,
                T* output) {
  std::vector<Real<T>> points(int64_t{view.points} * kSlabPlanes);
  planes_of(slab, features, view.points).interleave(view.points, points.data());
  Real<T> tile[kSlabTile * kSlabPlanes];
  int use = (slab.sample * view.results + slab.results.begin) * view.terms;
  for (int first = slab.results.begin; first < slab.results.end; first += kSlabTile) {
    const int count = std::min(kSlabTile, slab.results.end - first);
    for (int result = 0; result < count; ++result) {
      SlabRow<T> sum;
      sum.reset();
      for (const int end = use + view.terms; use < end; ++use) {
        if (const int64_t point = view.point_of(use); point >= 0) {
          sum.add_scaled(weights[use], points.data() + point * kSlabPlanes);
        }
      }
      sum.store(tile + result * kSlabPlanes, /*divisor=*/1);
    }
    planes_of(slab, output, view.results, first).deinterleave(count, tile);
  }
}

/// What a slab of the features' gradient is made from.
template <class T>
struct SlabGradient {
  const int32_t* sources;
  const Real<T>* weights;  ///< may be null
  const T* grad;
  T* output;
  int points;
  int terms;

  /// One task takes all results of the slab and adds their uses in order, so it needs no sort.
  void sum(const Slab& slab) const {
    const int results = slab.results.size();
    const int64_t first_point = int64_t{slab.sample} * points;
    std::vector<Real<T>> sums(int64_t{points} * kSlabPlanes);
    Real<T> tile[kSlabTile * kSlabPlanes];
    int use = slab.sample * results * terms;
    for (int first = 0; first < results; first += kSlabTile) {
      const int count = std::min(kSlabTile, results - first);
      planes_of(slab, grad, results, first).interleave(count, tile);
      for (int result = 0; result < count; ++result) {
        for (const int end = use + terms; use < end; ++use) {
          if (const int64_t point = sources[use] - first_point; point >= 0 && point < points) {
            add_use(sums.data() + point * kSlabPlanes, use, tile + result * kSlabPlanes);
          }
        }
      }
    }
    planes_of(slab, output, points).deinterleave(points, sums.data());
  }

  void add_use(Real<T>* __restrict of_point, int use, const Real<T>* __restrict of_result) const {
    const Real<T> weight = weights != nullptr ? weights[use] : 1;
#pragma omp simd
    for (int plane = 0; plane < kSlabPlanes; ++plane) {
      of_point[plane] += weight * of_result[plane];
    }
  }
};

}  // namespace

/// A plain copy gains nothing from a change of layout, so it goes plane by plane.
void copy_planes(const GatherView& view, const Tensor& features, const Tensor& output) {
  constexpr int kStretch = 2048;
  with_element_size(features.element_size(), [&]<class Element>(Element) {
    const auto* from = static_cast<const Element*>(features.const_data_ptr());
    auto* to = static_cast<Element*>(output.mutable_data_ptr());
    const auto copy_slab = [=](const Slab& slab) {
      // A gap reads the first point like any other result, and is cleared afterwards.
      int points[kStretch];
      int gaps[kStretch];
      int gap_count = 0;
      const int count = slab.results.size();
      for (int result = 0; result < count; ++result) {
        const int point = view.point_of(slab.sample * view.results + slab.results.begin + result);
        points[result] = std::max(point, 0);
        gaps[gap_count] = result;
        gap_count += static_cast<int>(point < 0);
      }
      for (int64_t plane = slab.first_plane; plane < slab.first_plane + slab.planes; ++plane) {
        const Element* __restrict values = from + plane * view.points;
        Element* __restrict results = to + plane * view.results + slab.results.begin;
#pragma GCC unroll 4
        for (int result = 0; result < count; ++result) {
          results[result] = values[points[result]];
        }
        for (int gap = 0; gap < gap_count; ++gap) {
          results[gaps[gap]] = Element{};
        }
      }
    };
    for_each_slab(BatchShape::of(output.sizes(), true), kStretch, /*terms=*/1, copy_slab);
  });
}

void blend_planes(const GatherView& view, const Tensor& features, const Tensor& weights,
                  const Tensor& output) {
  // Every stretch interleaves the points again, so it is made several times as long as they are.
  const int64_t stretch = std::max<int64_t>(int64_t{4} * view.points, 16 * kSlabTile);
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* from = features.const_data_ptr<T>();
    const Real<T>* factors = weights.const_data_ptr<Real<T>>();
    T* to = output.mutable_data_ptr<T>();
    for_each_slab(BatchShape::of(output.sizes(), true), stretch, view.terms, [=](const Slab& slab) {
      vectorized([=] { blend_slab(view, slab, from, factors, to); });
    });
  });
}

void planes_backward(const Tensor& sources, const Tensor& grad,
                     const std::optional<Tensor>& weights, const Tensor& output) {
  const BatchShape results = BatchShape::of(grad.sizes(), true);
  with_float(grad.scalar_type(), [&]<class T>(T) {
    const SlabGradient<T> gradient{
        .sources = sources.const_data_ptr<int32_t>(),
        .weights = weights ? weights->const_data_ptr<Real<T>>() : nullptr,
        .grad = grad.const_data_ptr<T>(),
        .output = output.mutable_data_ptr<T>(),
        .points = static_cast<int>(output.size(2)),
        .terms = weights ? static_cast<int>(weights->size(2)) : 1};
    for_each_slab(results, results.rows, gradient.terms,
                  [=](const Slab& slab) { vectorized([=] { gradient.sum(slab); }); });
  });
}

/// A task takes a run of one sample's results through all planes, since their sums span them all.
void multiply_planes(const GatherView& view, const Tensor& grad, const Tensor& features,
                     const Tensor& output) {
  constexpr int kRun = 1024;
  const int runs = (view.results + kRun - 1) / kRun;
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* of_results = grad.const_data_ptr<T>();
    const T* of_points = features.const_data_ptr<T>();
    Real<T>* to = output.mutable_data_ptr<Real<T>>();
    const auto multiply_term = [=](int sample, RowSpan results, int term) {
      const auto use_of = [=](int i) {
        return (sample * view.results + results.begin + i) * view.terms + term;
      };
      int points[kRun];
      Real<T> sums[kRun];
      for (int i = 0; i < results.size(); ++i) {
        points[i] = std::max(view.point_of(use_of(i)), 0);
        sums[i] = 0;
      }
      for (int64_t channel = 0; view.points > 0 && channel < view.channels; ++channel) {
        const int64_t plane = sample * view.channels + channel;
        const T* left = of_results + plane * view.results + results.begin;
        const T* right = of_points + plane * view.points;
        for (int i = 0; i < results.size(); ++i) {
          sums[i] += static_cast<Real<T>>(left[i]) * static_cast<Real<T>>(right[points[i]]);
        }
      }
      for (int i = 0; i < results.size(); ++i) {
        to[use_of(i)] = view.point_of(use_of(i)) >= 0 ? sums[i] : 0;
      }
    };
    const int64_t cost = std::min(kRun, view.results) * view.terms * (4 + view.channels);
    Chunks(view.samples * runs, cost).for_each([=](Chunk chunk) {
      for (int task = chunk.begin; task < chunk.end; ++task) {
        const int begin = task % runs * kRun;
        for (int term = 0; term < view.terms; ++term) {
          multiply_term(task / runs, {begin, std::min(begin + kRun, view.results)}, term);
        }
      }
    });
  });
}

}  // namespace voxops::cpu
