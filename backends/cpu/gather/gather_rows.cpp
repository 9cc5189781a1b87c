#include <algorithm>
#include <cstddef>
#include <cstring>

#include "gather/gather.h"
#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Rows are read at random, so each use starts to fetch the row of one that comes so much later.
constexpr int kUsesAhead = 12;

/// Fetches the first lines of a row. The processor sees for itself that a longer one goes on.
void prefetch_row_start(const void* row, int64_t bytes) {
  constexpr int64_t kLineBytes = 64;
  for (int64_t byte = 0; byte < std::min(bytes, 4 * kLineBytes); byte += kLineBytes) {
    prefetch(static_cast<const std::byte*>(row) + byte);
  }
}

/// Threads call body(result, first row of its sample) for the results of all samples.
template <class Body>
void for_each_gathered_row(const GatherView& view, int64_t cost, const Body& body) {
  Chunks(view.samples * view.results, cost).for_each([=](Chunk chunk) {
    vectorized([=] {
      for (int result = chunk.begin; result < chunk.end;) {
        const int sample = result / view.results;
        const int end = std::min(chunk.end, (sample + 1) * view.results);
        for (; result < end; ++result) {
          body(result, int64_t{sample} * view.points);
        }
      }
    });
  });
}

/// Writes a weighted sum of rows to `output`. for_each_term(add) calls add(row, weight) for each.
template <class T, class ForEachTerm>
void sum_weighted_rows(T* output, int64_t channels, const ForEachTerm& for_each_term) {
  for_each_lane_group(channels, [&](auto lanes, int64_t channel) {
    Accumulator<Real<T>, /*kMax=*/false, lanes> sum;
    sum.reset();
    for_each_term([&](const T* row, Real<T> weight) { sum.add_scaled(weight, row + channel); });
    sum.store(output + channel, /*divisor=*/1);
  });
}

}  // namespace

void copy_rows(const GatherView& view, const Tensor& features, const Tensor& output) {
  const int64_t bytes = view.channels * features.element_size();
  const auto* from = static_cast<const std::byte*>(features.const_data_ptr());
  auto* to = static_cast<std::byte*>(output.mutable_data_ptr());
  for_each_gathered_row(view, /*cost=*/4 + bytes / 8, [=](int result, int64_t first_row) {
    const int later = view.point_of(std::min(result + kUsesAhead, view.uses() - 1));
    prefetch_row_start(from + (first_row + std::max(later, 0)) * bytes, bytes);
    if (const int point = view.point_of(result); point >= 0) {
      std::memcpy(to + result * bytes, from + (first_row + point) * bytes, bytes);
    } else {
      std::memset(to + result * bytes, 0, bytes);
    }
  });
}

void blend_rows(const GatherView& view, const Tensor& features, const Tensor& weights,
                const Tensor& output) {
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* from = features.const_data_ptr<T>();
    const Real<T>* factors = weights.const_data_ptr<Real<T>>();
    T* to = output.mutable_data_ptr<T>();
    const int64_t channels = view.channels;
    const int64_t cost = view.terms * (4 + channels / 4);
    for_each_gathered_row(view, cost, [=](int result, int64_t first_row) {
      const T* sample = from + first_row * channels;
      const int begin = result * view.terms;
      const int end = begin + view.terms;
      for (int use = begin; use < end; ++use) {
        const int later = view.point_of(std::min(use + kUsesAhead, view.uses() - 1));
        prefetch_row_start(sample + std::max(later, 0) * channels, channels * sizeof(T));
      }
      sum_weighted_rows(to + result * channels, channels, [=](const auto& add) {
        for (int use = begin; use < end; ++use) {
          if (const int point = view.point_of(use); point >= 0) {
            add(sample + point * channels, factors[use]);
          }
        }
      });
    });
  });
}

void blend_rows_backward(const GroupingView& uses, const Tensor& grad, const Tensor& weights,
                         const Tensor& output) {
  const int64_t channels = grad.size(2);
  const auto terms = static_cast<int>(weights.size(2));
  const int64_t cost = (1 + uses.points / uses.voxels) * (4 + channels / 4);
  with_float(grad.scalar_type(), [&]<class T>(T) {
    const T* from = grad.const_data_ptr<T>();
    const Real<T>* factors = weights.const_data_ptr<Real<T>>();
    T* to = output.mutable_data_ptr<T>();
    const auto sum_uses_of = [=](int point) {
      const int begin = uses.start_of(point);
      const int end = uses.start_of(point + 1);
      for (int position = begin; position < std::min(end, begin + kUsesAhead); ++position) {
        const int later = uses.order[std::min(position + (end - begin), uses.points - 1)];
        prefetch_row_start(from + (uses.is_point(later) ? later / terms : 0) * channels,
                           channels * sizeof(T));
      }
      sum_weighted_rows(to + point * channels, channels, [=](const auto& add) {
        for (int position = begin; position < end; ++position) {
          if (const int use = uses.order[position]; uses.is_point(use)) {
            add(from + use / terms * channels, factors[use]);
          }
        }
      });
    };
    Chunks(uses.voxels, cost).for_each([=](Chunk chunk) {
      vectorized([=] {
        for (int point = chunk.begin; point < chunk.end; ++point) {
          sum_uses_of(point);
        }
      });
    });
  });
}

void multiply_rows(const GatherView& view, const Tensor& grad, const Tensor& features,
                   const Tensor& output) {
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* of_results = grad.const_data_ptr<T>();
    const T* of_points = features.const_data_ptr<T>();
    Real<T>* to = output.mutable_data_ptr<Real<T>>();
    const int64_t channels = view.channels;
    const auto dot = [=](const T* left, const T* right) {
      Real<T> sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t channel = 0; channel < channels; ++channel) {
        sum += static_cast<Real<T>>(left[channel]) * static_cast<Real<T>>(right[channel]);
      }
      return sum;
    };
    const int64_t cost = view.terms * (8 + channels / 4);
    for_each_gathered_row(view, cost, [=](int result, int64_t first_row) {
      for (int use = result * view.terms; use < (result + 1) * view.terms; ++use) {
        const int point = view.point_of(use);
        to[use] = point < 0 ? 0
                            : dot(of_results + result * channels,
                                  of_points + (first_row + point) * channels);
      }
    });
  });
}

}  // namespace voxops::cpu
