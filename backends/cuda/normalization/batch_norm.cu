// Batch normalisation in one cooperative kernel each way. Threads sum their rows in float32, blocks
// and then the grid add those sums in float64 and in a fixed order, and a second pass over the rows
// writes the output.

#include "normalization/batch_norm.h"
#include "support/dtypes.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

// The records below each describe one channel. Their alignment lets one instruction move them.

/// The sums of some rows' distances from an anchor value, and of the squares of those distances.
struct Distances {
  float sum;
  float squares;
};

/// The mean of some rows, and the sum of their squared distances from it.
struct alignas(8) Moments {
  float mean;
  float squares;
};

/// The sums of some rows' values, and of their squares.
struct alignas(16) PowerSums {
  double values;
  double squares;

  __device__ PowerSums operator+(const PowerSums& other) const {
    return {.values = values + other.values, .squares = squares + other.squares};
  }

  /// The record of the lane that is `distance` above this one.
  __device__ PowerSums shuffled_down(int distance) const {
    return {.values = __shfl_down_sync(kFullWarp, values, distance),
            .squares = __shfl_down_sync(kFullWarp, squares, distance)};
  }
};

/// The sums over some rows that the backward pass needs.
template <class Number>
struct alignas(2 * sizeof(Number)) GradientSums {
  Number grad;
  Number weighted;  ///< of grad * (feature - mean)

  __device__ GradientSums operator+(const GradientSums& other) const {
    return {.grad = grad + other.grad, .weighted = weighted + other.weighted};
  }

  __device__ GradientSums shuffled_down(int distance) const {
    return {.grad = __shfl_down_sync(kFullWarp, grad, distance),
            .weighted = __shfl_down_sync(kFullWarp, weighted, distance)};
  }
};

/// The output is (feature - mean) * scale + shift.
struct Affine {
  float mean;
  float scale;
  float shift;
};

/// The straight line that fits the gradient best: mean_grad + (feature - mean) * slope. The
/// features' gradient is what this line leaves over, scaled.
struct alignas(8) GradientFit {
  float mean_grad;
  float slope;
};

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

/// The order of a pass over the rows. A pass backwards after one forwards starts with the rows that
/// are still in cache.
enum class Sweep : std::uint8_t { forwards, backwards };

/// A thread's part of a matrix: one pack of channels, in every so many rows. The channels are cut
/// into strips of up to kTeamThreads packs. A block's threads form `height` lines of `width`, and
/// in each step a line takes one row of the strip.
template <class T, int kLanes>
struct Column {
  using Values = Pack<T, kLanes>;

  int rows;
  int packs;
  int first_pack;  ///< of the strip
  int width = min(packs - first_pack, kTeamThreads);
  int height = kTeamThreads / width;
  int pack = first_pack + threadIdx.x % width;
  int count = threadIdx.x / width < height ? rows_of(threadIdx.x / width) : 0;  ///< of steps

  /// Calls body(column) for each strip.
  template <class Body>
  __device__ static void for_each(const Normalization& norm, const Body& body) {
    for (int first = 0; first < norm.channels / kLanes; first += kTeamThreads) {
      body(Column{.rows = norm.rows, .packs = norm.channels / kLanes, .first_pack = first});
    }
  }

  /// How many rows the threads on a line of this block have.
  __device__ int rows_of(int line) const {
    return ceil_div<int>(max(rows - static_cast<int>(blockIdx.x) * height - line, 0),
                         gridDim.x * height);
  }

  __device__ int channel(int lane) const { return pack * kLanes + lane; }

  /// The number, within the matrix, of the pack that this thread takes in `step`.
  __device__ int64_t place(int step) const {
    return int64_t{(step * gridDim.x + blockIdx.x) * height + threadIdx.x / width} * packs + pack;
  }

  __device__ static Values load(const void* matrix, int64_t place) {
    return static_cast<const Values*>(matrix)[place];
  }

  /// Calls use(place, read(place)) for each of the thread's packs, with a batch of reads in flight.
  /// `kWideBatch` is as many reads of 16-byte packs as the pass has registers for. Single values
  /// always leave room for eight.
  template <int kWideBatch = 4, class Read, class Use>
  __device__ void visit(Sweep sweep, const Read& read, const Use& use) const {
    constexpr int kBatch = kLanes > 1 ? kWideBatch : 8;
    const auto at = [&](int step) {
      return place(sweep == Sweep::backwards ? count - 1 - step : step);
    };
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

  /// Adds the threads' records, and writes this block's totals to sums[channel][block].
  /// widen(record, its number of rows) turns a record into a Total. Called by the whole block.
  template <class Record, class Total, class Widen>
  __device__ void sum_over_block(const Record (&mine)[kLanes], Total* sums,
                                 const Widen& widen) const {
    constexpr int kMaxCrew = 16;
    __shared__ Record records[kTeamThreads * kLanes];
    __shared__ int counts[kTeamThreads];
    __shared__ Total of_member[kTeamThreads];
    __syncthreads();
    counts[threadIdx.x] = count;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      records[threadIdx.x * kLanes + lane] = mine[lane];
    }
    // Few channels leave many lines, so each channel has a crew of threads that take turns at them.
    const int channels = width * kLanes;
    for (int first = 0; first < channels; first += kTeamThreads) {
      const int crews = min(channels - first, kTeamThreads);
      const int members = min(kTeamThreads / crews, kMaxCrew);
      const int channel = first + threadIdx.x % crews;
      const int member = threadIdx.x / crews;
      __syncthreads();
      Total sum{};
#pragma unroll 4
      for (int line = member; member < members && line < height; line += members) {
        sum = sum + widen(records[line * channels + channel], counts[line * width]);
      }
      of_member[threadIdx.x] = sum;
      __syncthreads();
      if (member == 0) {
#pragma unroll 4
        for (int other = 1; other < members; ++other) {
          sum = sum + of_member[other * crews + threadIdx.x];
        }
        sums[int64_t{first_pack * kLanes + channel} * gridDim.x + blockIdx.x] = sum;
      }
    }
  }

  /// Writes the output, with the Affine that coefficients(channel) gives.
  template <class Coefficients>
  __device__ void normalize(const Normalization& norm, Sweep sweep,
                            const Coefficients& coefficients) const {
    Affine mine[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      mine[lane] = coefficients(channel(lane));
    }
    visit(
        sweep, [&](int64_t at) { return load(norm.features, at); },
        [&](int64_t at, Values values) {
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            values.lane[lane] =
                (float(values.lane[lane]) - mine[lane].mean) * mine[lane].scale + mine[lane].shift;
          }
          static_cast<Values*>(norm.output)[at] = values;
        });
  }
};

/// Adds the blocks' sums[channel][block], and calls finish(channel, total) once for each channel.
/// Called by the whole grid; it begins and ends with a grid barrier.
template <class Total, class Finish>
__device__ void sum_over_grid(int channels, const Total* sums, const Finish& finish) {
  grid_barrier();
  for (int channel = warp_id() * gridDim.x + blockIdx.x; channel < channels;
       channel += kTeamWarps * gridDim.x) {
    Total total{};
#pragma unroll
    for (int first = 0; first < kMaxTeamBlocks; first += kWarpSize) {
      const unsigned block = first + lane_id();
      total = total + (block < gridDim.x ? sums[int64_t{channel} * gridDim.x + block] : Total{});
    }
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total = total + total.shuffled_down(distance);
    }
    if (lane_id() == 0) {
      finish(channel, total);
    }
  }
  grid_barrier();
}

template <class T, int kLanes>
VOXOPS_COOPERATIVE void batch_norm(Normalization norm, NormTraining training, PowerSums* sums) {
  using Part = Column<T, kLanes>;
  const RunningStatistics& running = training.running;
  const BatchStatistics& batch = training.batch;
  Part::for_each(norm, [&](const Part& column) {
    // Sums around a thread's first value stay accurate in float32 however large the mean is.
    const auto read = [&](int64_t at) { return Part::load(norm.features, at); };
    const auto anchor = column.count > 0 ? read(column.place(0)) : typename Part::Values{};
    Distances distances[kLanes] = {};
    column.template visit<8>(Sweep::forwards, read, [&](int64_t /*at*/, const auto& values) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const float distance = float(values.lane[lane]) - float(anchor.lane[lane]);
        distances[lane].sum += distance;
        distances[lane].squares += distance * distance;
      }
    });
    Moments mine[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const float drift = distances[lane].sum / max(column.count, 1);
      mine[lane] = {.mean = float(anchor.lane[lane]) + drift,
                    .squares = distances[lane].squares - drift * distances[lane].sum};
    }
    column.sum_over_block(mine, sums, [](Moments moments, int count) {
      const double sum = double{moments.mean} * count;
      return PowerSums{.values = sum, .squares = moments.squares + sum * moments.mean};
    });
  });
  sum_over_grid(norm.channels, sums, [&](int channel, PowerSums total) {
    // The whole grid waits for this thread, so it reads before it writes, and the loads overlap.
    const float old_mean = read_parameter<T>(norm, running.mean, channel);
    const float old_variance = read_parameter<T>(norm, running.variance, channel);
    const double mean = total.values / norm.rows;
    // Rounding can leave the squares around the mean below zero. The comparison keeps a NaN.
    const double difference = total.squares - total.values * mean;
    const double squares = difference < 0 ? 0 : difference;
    batch.mean[channel] = mean;
    batch.inverse_deviation[channel] = rsqrt(squares / norm.rows + running.eps);
    const auto moved = [momentum = training.momentum](float from, float to) {
      return (1 - momentum) * from + momentum * to;
    };
    write_parameter<T>(norm, running.mean, channel, moved(old_mean, mean));
    write_parameter<T>(norm, running.variance, channel,
                       moved(old_variance, squares / (norm.rows - 1)));
  });
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    // Unlike an increment, an atomic addition does not make the thread wait for the old value.
    atomicAdd(reinterpret_cast<unsigned long long*>(training.batches), 1);
  }
  Part::for_each(norm, [&](const Part& column) {
    column.normalize(norm, Sweep::backwards, [&](int channel) {
      return Affine{
          .mean = batch.mean[channel],
          .scale = batch.inverse_deviation[channel] * read_parameter<T>(norm, norm.weight, channel),
          .shift = read_parameter<T>(norm, training.bias, channel)};
    });
  });
}

/// A cooperative kernel with one block on a multiprocessor: it reads two matrices at a time, and
/// needs more registers than VOXOPS_COOPERATIVE allows.
template <class T, int kLanes>
__global__ __launch_bounds__(kTeamThreads, 1) void batch_norm_backward(Normalization norm,
                                                                       NormBackward backward,
                                                                       GradientSums<double>* sums,
                                                                       GradientFit* fits) {
  using Part = Column<T, kLanes>;
  const BatchStatistics& batch = backward.batch;
  struct Both {
    typename Part::Values grad;
    typename Part::Values features;
  };
  const auto read = [&](int64_t at) {
    return Both{.grad = Part::load(backward.grad, at), .features = Part::load(norm.features, at)};
  };
  Part::for_each(norm, [&](const Part& column) {
    const auto mean = gather_pack<Pack<float, kLanes>>(batch.mean + column.channel(0), 1, kLanes);
    GradientSums<float> mine[kLanes] = {};
    column.visit(Sweep::forwards, read, [&](int64_t /*at*/, const Both& both) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const float upstream = both.grad.lane[lane];
        mine[lane].grad += upstream;
        mine[lane].weighted += upstream * (float(both.features.lane[lane]) - mean.lane[lane]);
      }
    });
    column.sum_over_block(mine, sums, [](GradientSums<float> part, int /*count*/) {
      return GradientSums<double>{.grad = part.grad, .weighted = part.weighted};
    });
  });
  sum_over_grid(norm.channels, sums, [&](int channel, GradientSums<double> total) {
    const double inverse = batch.inverse_deviation[channel];
    write_parameter<T>(norm, backward.grad_bias, channel, total.grad);
    write_parameter<T>(norm, backward.grad_weight, channel, total.weighted * inverse);
    fits[channel] = {.mean_grad = float(total.grad / norm.rows),
                     .slope = float(total.weighted * inverse * inverse / norm.rows)};
  });
  Part::for_each(norm, [&](const Part& column) {
    struct Coefficients {
      GradientFit fit;
      float mean;
      float scale;
    };
    Coefficients mine[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const int channel = column.channel(lane);
      mine[lane] = {.fit = fits[channel],
                    .mean = batch.mean[channel],
                    .scale = batch.inverse_deviation[channel] *
                             read_parameter<T>(norm, norm.weight, channel)};
    }
    column.visit(Sweep::backwards, read, [&](int64_t at, Both both) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto [fit, mean, scale] = mine[lane];
        both.grad.lane[lane] = (float(both.grad.lane[lane]) - fit.mean_grad -
                                (float(both.features.lane[lane]) - mean) * fit.slope) *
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
    column.normalize(norm, Sweep::forwards, [&](int channel) {
      const auto of = [&](const void* vector) { return read_parameter<T>(norm, vector, channel); };
      return Affine{.mean = of(running.mean),
                    .scale = of(norm.weight) * rsqrtf(of(running.variance) + running.eps),
                    .shift = of(bias)};
    });
  });
}

/// Calls body(a value of the features' type, the lanes of a pack, the items for team_blocks()).
/// `grad` is a further matrix that must allow those lanes, or null. An item is two packs, so that a
/// thread has a full batch of reads.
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

void launch_batch_norm(Context& context, const Normalization& norm, const NormTraining& training) {
  const auto run = [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
    const auto [sums] = context.scratch<PowerSums>(int64_t{norm.channels} * team_blocks(items));
    launch_cooperative<batch_norm<T, kLanes>>(context, "batch_norm", items, norm, training, sums);
  };
  with_columns(norm, nullptr, run);
}

void launch_batch_norm_backward(Context& context, const Normalization& norm,
                                const NormBackward& backward) {
  const auto run = [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
    const auto [sums, fits] = context.scratch<GradientSums<double>, GradientFit>(
        int64_t{norm.channels} * team_blocks(items), norm.channels);
    launch_cooperative<batch_norm_backward<T, kLanes>>(context, "batch_norm_backward", items, norm,
                                                       backward, sums, fits);
  };
  with_columns(norm, backward.grad, run);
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
