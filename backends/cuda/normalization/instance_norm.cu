// Instance norm in three kernels each way. The rows, sorted by sample, are cut into *stretches* of
// equal length, and the part of one that belongs to one sample is a *piece*. The first kernel makes
// two sums for each piece and channel, the second adds a sample's pieces in order and in float64,
// and the third writes the rows.

#include "normalization/instance_norm.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

constexpr int kStretchRows = 256;

/// Both terms ascend along the rows, so no two pieces get the same number.
constexpr int64_t piece_number(int stretch, int sample) {
  return int64_t{stretch} + sample;
}

/// The sums of a channel over some rows, of a *factor* and of that factor times the feature's
/// distance from a centre. Forwards, the factor is that distance too. Backwards, it is the
/// gradient.
template <class Number>
struct alignas(2 * sizeof(Number)) FactorSums {
  Number plain = 0;
  Number weighted = 0;

  __device__ void add(const FactorSums& other) {
    plain += other.plain;
    weighted += other.weighted;
  }
};

/// One direction of the norm. Backwards, it has a gradient.
template <class T>
struct SamplePass : InstanceNorm {
  const T* grad;
  FactorSums<Real<T>>* pieces;  ///< [piece, channel]

  __device__ int64_t place(int64_t row, int channel) const { return row * channels + channel; }

  /// The sorted positions of a piece.
  __device__ int begin_of(int stretch, int sample) const {
    return max(stretch * kStretchRows, samples.start_of(sample));
  }
  __device__ int end_of(int stretch, int sample) const {
    return min((stretch + 1) * kStretchRows, samples.start_of(sample + 1));
  }

  /// Backwards it is the mean. Forwards it is the first row of the piece, which keeps the sums
  /// accurate however large the mean is.
  __device__ Real<T> centre_of(int stretch, int sample, int channel) const {
    if (grad != nullptr) {
      return static_cast<const Real<T>*>(mean)[place(sample, channel)];
    }
    const int row = samples.order[begin_of(stretch, sample)];
    return samples.is_point(row) ? Real<T>(static_cast<const T*>(features)[place(row, channel)])
                                 : 0;
  }
};

/// The first sample that ends after a sorted position.
__device__ int sample_reaching(const GroupingView& samples, int position) {
  int low = 0;
  for (int high = samples.voxels; low < high;) {
    const int middle = low + (high - low) / 2;
    if (samples.start_of(middle + 1) > position) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// A block takes a strip of `width` packs of one stretch. Its threads form lines across the strip,
/// which take turns at the rows.
template <class T, int kLanes>
__global__ void sum_pieces(SamplePass<T> pass, int width, int strips) {
  using Values = Pack<T, kLanes>;
  using Sums = FactorSums<Real<T>>;
  __shared__ Real<T> of_threads[2][kBlockThreads * kLanes];
  const GroupingView& samples = pass.samples;
  const int stretch = blockIdx.x / strips;
  const int first_channel = blockIdx.x % strips * width * kLanes;
  const int lines = kBlockThreads / width;
  const int line = threadIdx.x / width;
  const int channel = first_channel + threadIdx.x % width * kLanes;
  const int end = min((stretch + 1) * kStretchRows, samples.start_of(samples.voxels));

  for (int sample = sample_reaching(samples, stretch * kStretchRows);
       sample < samples.voxels && samples.start_of(sample) < end; ++sample) {
    const int piece_begin = pass.begin_of(stretch, sample);
    const int piece_end = pass.end_of(stretch, sample);
    if (piece_begin >= piece_end) {
      continue;
    }
    Sums mine[kLanes];
    if (line < lines && channel < pass.channels) {
      Real<T> centres[kLanes];
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        centres[lane] = pass.centre_of(stretch, sample, channel + lane);
      }
#pragma unroll 4
      for (int position = piece_begin + line; position < piece_end; position += lines) {
        const int row = samples.order[position];
        const int64_t at = pass.place(samples.is_point(row) ? row : 0, channel) / kLanes;
        const Values values = static_cast<const Values*>(pass.features)[at];
        const Values grad =
            pass.grad != nullptr ? reinterpret_cast<const Values*>(pass.grad)[at] : values;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          const Real<T> distance = Real<T>(values.lane[lane]) - centres[lane];
          const Real<T> factor = pass.grad != nullptr ? Real<T>(grad.lane[lane]) : distance;
          mine[lane].add({.plain = factor, .weighted = factor * distance});
        }
      }
    }
    __syncthreads();
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      of_threads[0][threadIdx.x * kLanes + lane] = mine[lane].plain;
      of_threads[1][threadIdx.x * kLanes + lane] = mine[lane].weighted;
    }
    __syncthreads();
    if (threadIdx.x < width * kLanes && first_channel + threadIdx.x < pass.channels) {
      Sums total;
      for (int at = threadIdx.x; at < lines * width * kLanes; at += width * kLanes) {
        total.add({.plain = of_threads[0][at], .weighted = of_threads[1][at]});
      }
      pass.pieces[pass.place(piece_number(stretch, sample), first_channel + threadIdx.x)] = total;
    }
  }
}

/// A warp takes one channel of one sample, and calls finish(their place, the sample's rows, the
/// centre of its first piece, its sums around that centre) in its first lane.
template <class T, class Finish>
__global__ void sum_samples(SamplePass<T> pass, Finish finish) {
  const int64_t items = int64_t{pass.samples.voxels} * pass.channels;
  for_each_item(items * kWarpSize, [&](int64_t thread) {
    const int64_t item = thread / kWarpSize;
    const int sample = item / pass.channels;
    const int channel = item % pass.channels;
    const int begin = pass.samples.start_of(sample);
    const int rows = max(pass.samples.start_of(sample + 1) - begin, 0);
    const int first = begin / kStretchRows;
    const double centre = rows > 0 ? pass.centre_of(first, sample, channel) : 0;
    FactorSums<double> total;
    for (int stretch = first + lane_id(); rows > 0 && stretch * kStretchRows < begin + rows;
         stretch += kWarpSize) {
      const auto piece = pass.pieces[pass.place(piece_number(stretch, sample), channel)];
      const int count = pass.end_of(stretch, sample) - pass.begin_of(stretch, sample);
      const double moved =
          pass.grad != nullptr ? 0 : pass.centre_of(stretch, sample, channel) - centre;
      total.add({.plain = piece.plain + count * moved,
                 .weighted = piece.weighted +
                             (moved != 0 ? moved * (2 * piece.plain + count * moved) : 0)});
    }
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total.add({.plain = __shfl_down_sync(kFullWarp, total.plain, distance),
                 .weighted = __shfl_down_sync(kFullWarp, total.weighted, distance)});
    }
    if (lane_id() == 0) {
      finish(item, max(rows, 1), centre, total);
    }
  });
}

/// What the last kernel does to one channel of one sample. It writes
/// gradient * of_gradient + (feature - mean) * of_distance + constant.
template <class Number>
struct alignas(16) RowFormula {
  Number mean;
  Number of_gradient;
  Number of_distance;
  Number constant;
};

template <class T>
struct FinishStatistics {
  InstanceNorm norm;
  const Real<T>* bias;
  double eps;
  RowFormula<Real<T>>* formulas;

  __device__ void operator()(int64_t at, int rows, double centre, FactorSums<double> sums) const {
    const double drift = sums.plain / rows;
    // Rounding can leave the variance below zero. The comparison keeps a NaN.
    const double variance = sums.weighted / rows - drift * drift;
    const Real<T> inverse = rsqrt((variance < 0 ? 0 : variance) + eps);
    const Real<T> mean = centre + drift;
    static_cast<Real<T>*>(norm.mean)[at] = mean;
    static_cast<Real<T>*>(norm.inverse_deviation)[at] = inverse;
    const int channel = at % norm.channels;
    formulas[at] = {.mean = mean,
                    .of_gradient = 0,
                    .of_distance = inverse * static_cast<const Real<T>*>(norm.weight)[channel],
                    .constant = bias[channel]};
  }
};

template <class T>
struct FinishGradients {
  InstanceNorm norm;
  InstanceNormBackward backward;
  RowFormula<Real<T>>* formulas;

  __device__ void operator()(int64_t at, int rows, double mean, FactorSums<double> sums) const {
    const double inverse = static_cast<const Real<T>*>(norm.inverse_deviation)[at];
    const double scale = inverse * static_cast<const Real<T>*>(norm.weight)[at % norm.channels];
    static_cast<Real<T>*>(backward.weight_shares)[at] = sums.weighted * inverse;
    static_cast<Real<T>*>(backward.bias_shares)[at] = sums.plain;
    formulas[at] = {.mean = Real<T>(mean),
                    .of_gradient = Real<T>(scale),
                    .of_distance = Real<T>(-scale * sums.weighted * inverse * inverse / rows),
                    .constant = Real<T>(-scale * sums.plain / rows)};
  }
};

/// A thread takes one pack of channels in a few neighbouring rows. Those mostly share their sample,
/// and so their formulas.
template <class T, int kLanes>
__global__ void write_normalized(SamplePass<T> pass, const RowFormula<Real<T>>* formulas,
                                 int rows_per_thread) {
  using Values = Pack<T, kLanes>;
  const GroupingView& samples = pass.samples;
  const int packs = pass.channels / kLanes;
  for_each_item(int64_t{ceil_div(samples.points, rows_per_thread)} * packs, [&](int64_t item) {
    const int first_row = item / packs * rows_per_thread;
    const int pack = item % packs;
    RowFormula<Real<T>> mine[kLanes];
    int known_sample = -1;
    for (int row = first_row; row < min(first_row + rows_per_thread, samples.points); ++row) {
      const int64_t at = int64_t{row} * packs + pack;
      const Values values = static_cast<const Values*>(pass.features)[at];
      const Values grad =
          pass.grad != nullptr ? reinterpret_cast<const Values*>(pass.grad)[at] : Values{};
      Values results{};
      if (const int sample = samples.point_to_voxel[row]; sample >= 0 && sample < samples.voxels) {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          if (sample != known_sample) {
            mine[lane] = formulas[pass.place(sample, pack * kLanes + lane)];
          }
          const auto [mean, of_gradient, of_distance, constant] = mine[lane];
          results.lane[lane] = Real<T>(grad.lane[lane]) * of_gradient +
                               (Real<T>(values.lane[lane]) - mean) * of_distance + constant;
        }
        known_sample = sample;
      }
      static_cast<Values*>(pass.output)[at] = results;
    }
  });
}

/// finish_into(formulas) gives the FinishStatistics or FinishGradients of this direction.
template <class T, class FinishInto>
void launch_pass(Context& context, const InstanceNorm& norm, const void* grad,
                 const FinishInto& finish_into) {
  constexpr int kRowsPerThread = 8;
  const GroupingView& samples = norm.samples;
  const int stretches = ceil_div(samples.points, kStretchRows);
  const int64_t statistics = int64_t{samples.voxels} * norm.channels;
  SamplePass<T> pass{norm, static_cast<const T*>(grad)};
  RowFormula<Real<T>>* formulas = nullptr;
  std::tie(pass.pieces, formulas) = context.scratch<FactorSums<Real<T>>, RowFormula<Real<T>>>(
      piece_number(stretches, samples.voxels) * norm.channels, statistics);
  auto finish = finish_into(formulas);
  const auto run = [&]<int kLanes>(std::integral_constant<int, kLanes>) {
    const int packs = norm.channels / kLanes;
    const int width = std::clamp(packs, 1, int{kWarpSize});
    const int strips = ceil_div(packs, width);
    launch_blocks<sum_pieces<T, kLanes>>(
        context, "sum_pieces", {.blocks = int64_t{stretches} * strips}, pass, width, strips);
    launch<sum_samples<T, decltype(finish)>>(context, "sum_samples", statistics * kWarpSize, pass,
                                             finish);
    launch<write_normalized<T, kLanes>>(context, "write_normalized",
                                        int64_t{ceil_div(samples.points, kRowsPerThread)} * packs,
                                        pass, formulas, kRowsPerThread);
  };
  with_lanes<T>(norm.channels, {norm.features, grad}, run);
}

}  // namespace

void launch_instance_norm(Context& context, const InstanceNorm& norm, const void* bias,
                          double eps) {
  with_float(norm.type, [&]<class T>(T) {
    launch_pass<T>(context, norm, /*grad=*/nullptr, [&](RowFormula<Real<T>>* formulas) {
      return FinishStatistics<T>{norm, static_cast<const Real<T>*>(bias), eps, formulas};
    });
  });
}

void launch_instance_norm_backward(Context& context, const InstanceNorm& norm,
                                   const InstanceNormBackward& backward) {
  with_float(norm.type, [&]<class T>(T) {
    launch_pass<T>(context, norm, backward.grad, [&](RowFormula<Real<T>>* formulas) {
      return FinishGradients<T>{norm, backward, formulas};
    });
  });
}

}  // namespace voxops::cuda
