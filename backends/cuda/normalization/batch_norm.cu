// Batch normalisation in one launch each way: sums per block, totals per channel, then the output.

#include "normalization/batch_norm.h"
#include "support/dtypes.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

template <class T>
__device__ float read_parameter(const Normalization& norm, const void* vector, int channel) {
  return norm.float_parameters ? static_cast<const float*>(vector)[channel]
                               : float(static_cast<const T*>(vector)[channel]);
}

template <class T>
__device__ void write_parameter(const Normalization& norm, void* vector, int channel, float value) {
  if (norm.float_parameters) {
    static_cast<float*>(vector)[channel] = value;
  } else {
    static_cast<T*>(vector)[channel] = value;
  }
}

/// A thread's part of a matrix: one pack of channels, in every so many rows. A block spans a strip
/// of up to kTeamThreads packs, and as many rows as then fit.
template <class T, int kLanes>
struct Column {
  using Values = Pack<T, kLanes>;
  static constexpr int kBatch = 4;

  int rows;
  int packs;
  int first_pack;  ///< of the strip
  int width = min(packs - first_pack, kTeamThreads);
  int height = kTeamThreads / width;
  int pack = first_pack + threadIdx.x % width;
  int count = threadIdx.x / width < height ? rows_of(threadIdx.x / width) : 0;

  /// Calls body(column) for each strip.
  template <class Body>
  __device__ static void for_each(const Normalization& norm, const Body& body) {
    for (int first = 0; first < norm.channels / kLanes; first += kTeamThreads) {
      body(Column{norm.rows, norm.channels / kLanes, first});
    }
  }

  /// How many rows the threads on a line of this block have.
  __device__ int rows_of(int line) const {
    return ceil_div<int>(max(rows - static_cast<int>(blockIdx.x) * height - line, 0),
                         gridDim.x * height);
  }

  __device__ int channel(int lane) const { return pack * kLanes + lane; }

  __device__ int64_t place(int step) const {
    return int64_t{(step * gridDim.x + blockIdx.x) * height + threadIdx.x / width} * packs + pack;
  }

  __device__ static Values load(const void* matrix, int64_t place) {
    return static_cast<const Values*>(matrix)[place];
  }

  /// Calls use(place, read(place)) with several reads in flight. Going `backwards` after a pass
  /// forwards starts with the rows that are still in cache.
  template <class Read, class Use>
  __device__ void visit(bool backwards, const Read& read, const Use& use) const {
    const auto at = [&](int step) { return place(backwards ? count - 1 - step : step); };
    for (int first = 0; first < count; first += kBatch) {
      decltype(read(0)) loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        loaded[i] = read(at(min(first + i, count - 1)));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < count) {
          use(at(first + i), loaded[i]);
        }
      }
    }
  }

  /// Writes this block's sums[channel][block]: those of widen(a thread's pair, its row count).
  template <class Widen>
  __device__ void sum_over_block(const float2 (&mine)[kLanes], double2* sums,
                                 const Widen& widen) const {
    __shared__ float2 pairs[kTeamThreads * kLanes];
    __shared__ int counts[kTeamThreads];
    __syncthreads();
    counts[threadIdx.x] = count;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      pairs[threadIdx.x * kLanes + lane] = mine[lane];
    }
    __syncthreads();
    for (int channel = threadIdx.x; channel < width * kLanes; channel += kTeamThreads) {
      double2 sum{};
#pragma unroll 4
      for (int line = 0; line < height; ++line) {
        const double2 part = widen(pairs[line * width * kLanes + channel], counts[line * width]);
        sum = {sum.x + part.x, sum.y + part.y};
      }
      sums[int64_t{first_pack * kLanes + channel} * gridDim.x + blockIdx.x] = sum;
    }
  }

  /// Writes (features - mean) * scale + shift, where coefficients(channel) gives those three.
  template <class Coefficients>
  __device__ void normalize(const Normalization& norm, bool backwards,
                            const Coefficients& coefficients) const {
    float3 mine[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      mine[lane] = coefficients(channel(lane));
    }
    visit(
        backwards, [&](int64_t at) { return load(norm.features, at); },
        [&](int64_t at, Values values) {
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            values.lane[lane] =
                (float(values.lane[lane]) - mine[lane].x) * mine[lane].y + mine[lane].z;
          }
          static_cast<Values*>(norm.output)[at] = values;
        });
  }
};

/// Between two barriers, calls finish(channel, total of the blocks' sums) once for each channel.
template <class Finish>
__device__ void sum_over_grid(int channels, const double2* sums, const Finish& finish) {
  grid_barrier();
  for (int channel = warp_id() * gridDim.x + blockIdx.x; channel < channels;
       channel += kTeamWarps * gridDim.x) {
    double2 total{};
#pragma unroll
    for (int first = 0; first < kMaxTeamBlocks; first += kWarpSize) {
      const unsigned block = first + lane_id();
      const double2 part =
          block < gridDim.x ? sums[int64_t{channel} * gridDim.x + block] : double2{};
      total = {total.x + part.x, total.y + part.y};
    }
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total.x += __shfl_down_sync(kFullWarp, total.x, distance);
      total.y += __shfl_down_sync(kFullWarp, total.y, distance);
    }
    if (lane_id() == 0) {
      finish(channel, total);
    }
  }
  grid_barrier();
}

template <class T, int kLanes>
VOXOPS_COOPERATIVE void batch_norm(Normalization norm, const void* bias, RunningStatistics running,
                                   int64_t* batches, float momentum, BatchStatistics batch,
                                   double2* sums) {
  using Part = Column<T, kLanes>;
  Part::for_each(norm, [&](const Part& column) {
    // Sums around a thread's first value stay accurate in float32 however large the mean is.
    const auto read = [&](int64_t at) { return Part::load(norm.features, at); };
    const auto anchor = column.count > 0 ? read(column.place(0)) : typename Part::Values{};
    float2 mine[kLanes] = {};
    column.visit(false, read, [&](int64_t /*at*/, const auto& values) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const float step = float(values.lane[lane]) - float(anchor.lane[lane]);
        mine[lane] = {mine[lane].x + step, mine[lane].y + step * step};
      }
    });
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {  // Now the mean, and the squares around it.
      const float drift = mine[lane].x / max(column.count, 1);
      mine[lane] = {float(anchor.lane[lane]) + drift, mine[lane].y - drift * mine[lane].x};
    }
    column.sum_over_block(mine, sums, [](float2 moments, int count) {
      const double sum = double{moments.x} * count;
      return double2{sum, moments.y + sum * moments.x};
    });
  });
  sum_over_grid(norm.channels, sums, [&](int channel, double2 total) {
    const double mean = total.x / norm.rows;
    const double squares = total.y - total.x * mean < 0 ? 0 : total.y - total.x * mean;
    batch.mean[channel] = mean;
    batch.inverse_deviation[channel] = rsqrt(squares / norm.rows + running.eps);
    const auto update = [&](void* vector, float value) {
      write_parameter<T>(
          norm, vector, channel,
          (1 - momentum) * read_parameter<T>(norm, vector, channel) + momentum * value);
    };
    update(running.mean, mean);
    update(running.variance, squares / (norm.rows - 1));
    if (channel == 0) {
      ++*batches;
    }
  });
  Part::for_each(norm, [&](const Part& column) {
    column.normalize(norm, true, [&](int channel) {
      return float3{
          batch.mean[channel],
          batch.inverse_deviation[channel] * read_parameter<T>(norm, norm.weight, channel),
          read_parameter<T>(norm, bias, channel)};
    });
  });
}

template <class T, int kLanes>
__global__ __launch_bounds__(kTeamThreads,
                             1) void batch_norm_backward(Normalization norm, const void* grad,
                                                         BatchStatistics batch, void* grad_weight,
                                                         void* grad_bias, double2* sums,
                                                         float2* means) {
  using Part = Column<T, kLanes>;
  struct Both {
    typename Part::Values grad;
    typename Part::Values features;
  };
  const auto read = [&](int64_t at) {
    return Both{Part::load(grad, at), Part::load(norm.features, at)};
  };
  Part::for_each(norm, [&](const Part& column) {
    const auto mean = gather_pack<Pack<float, kLanes>>(batch.mean + column.channel(0), 1, kLanes);
    float2 mine[kLanes] = {};
    column.visit(false, read, [&](int64_t /*at*/, const Both& both) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const float upstream = both.grad.lane[lane];
        mine[lane] = {
            mine[lane].x + upstream,
            mine[lane].y + upstream * (float(both.features.lane[lane]) - mean.lane[lane])};
      }
    });
    column.sum_over_block(mine, sums,
                          [](float2 pair, int /*count*/) { return double2{pair.x, pair.y}; });
  });
  sum_over_grid(norm.channels, sums, [&](int channel, double2 total) {
    const double inverse = batch.inverse_deviation[channel];
    write_parameter<T>(norm, grad_bias, channel, total.x);
    write_parameter<T>(norm, grad_weight, channel, total.y * inverse);
    means[channel] = {float(total.x / norm.rows), float(total.y * inverse * inverse / norm.rows)};
  });
  Part::for_each(norm, [&](const Part& column) {
    float4 mine[kLanes];  // The mean gradient, the slope, the mean and the scale.
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const int channel = column.channel(lane);
      mine[lane] = {
          means[channel].x, means[channel].y, batch.mean[channel],
          batch.inverse_deviation[channel] * read_parameter<T>(norm, norm.weight, channel)};
    }
    column.visit(true, read, [&](int64_t at, Both both) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto [mean_grad, slope, mean, scale] = mine[lane];
        both.grad.lane[lane] = (float(both.grad.lane[lane]) - mean_grad -
                                (float(both.features.lane[lane]) - mean) * slope) *
                               scale;
      }
      static_cast<typename Part::Values*>(norm.output)[at] = both.grad;
    });
  });
}

template <class T, int kLanes>
__global__ __launch_bounds__(kTeamThreads, 2) void batch_norm_inference(Normalization norm,
                                                                        const void* bias,
                                                                        RunningStatistics running) {
  Column<T, kLanes>::for_each(norm, [&](const auto& column) {
    column.normalize(norm, false, [&](int channel) {
      const auto of = [&](const void* vector) { return read_parameter<T>(norm, vector, channel); };
      return float3{of(running.mean), of(norm.weight) * rsqrtf(of(running.variance) + running.eps),
                    of(bias)};
    });
  });
}

/// Calls body(a value of the type, lanes, the items for launch_cooperative()).
template <class Body>
void with_columns(const Normalization& norm, const void* grad, const Body& body) {
  with_float(norm.type, [&]<class T>(T) {
    if constexpr (sizeof(T) <= 4) {
      with_lanes<T>(norm.channels, {norm.features, grad}, [&](auto lanes) {
        body(T{}, lanes, int64_t{norm.rows} * (norm.channels / lanes) / 2);
      });
    }
  });
}

}  // namespace

void launch_batch_norm(Context& context, const Normalization& norm, const void* bias,
                       RunningStatistics running, int64_t* batches, float momentum,
                       BatchStatistics batch) {
  with_columns(norm, nullptr,
               [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
                 const auto [sums] =
                     context.scratch<double2>(int64_t{norm.channels} * team_blocks(items));
                 launch_cooperative<batch_norm<T, kLanes>>(context, "batch_norm", items, norm, bias,
                                                           running, batches, momentum, batch, sums);
               });
}

void launch_batch_norm_backward(Context& context, const Normalization& norm, const void* grad,
                                BatchStatistics batch, void* grad_weight, void* grad_bias) {
  with_columns(
      norm, grad, [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
        const auto [sums, means] = context.scratch<double2, float2>(
            int64_t{norm.channels} * team_blocks(items), norm.channels);
        launch_cooperative<batch_norm_backward<T, kLanes>>(context, "batch_norm_backward", items,
                                                           norm, grad, batch, grad_weight,
                                                           grad_bias, sums, means);
      });
}

void launch_batch_norm_inference(Context& context, const Normalization& norm, const void* bias,
                                 RunningStatistics running) {
  with_columns(norm, nullptr,
               [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
                 const Grid grid{
                     .blocks = std::min(team_blocks(items), 2 * processor_count(context)),
                     .threads = kTeamThreads};
                 launch_blocks<batch_norm_inference<T, kLanes>>(context, "batch_norm_inference",
                                                                grid, norm, bias, running);
               });
}

}  // namespace voxops::cuda
