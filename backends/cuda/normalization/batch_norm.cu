// Batch normalisation in one cooperative kernel each way. Threads sum their rows in float32, blocks
// and then the grid add those sums in float64 and in a fixed order, and a second pass over the rows
// writes the output.

#include "normalization/batch_norm.h"

#include <array>

#include "normalization/column.cuh"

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
struct CentredAffine {
  float mean;
  float scale;
  float shift;

  /// The backward pass repeats this to the bit, so the compiler is left no choice.
  __device__ float applied_to(float feature) const { return fmaf(feature - mean, scale, shift); }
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

/// Writes the output, with the CentredAffine that coefficients(channel) gives. `residual` may be
/// null.
template <class T, int kLanes, class Coefficients>
__device__ void normalize(const Column<T, kLanes>& column, const Normalization& norm, Sweep sweep,
                          const Coefficients& coefficients, const void* residual = nullptr,
                          bool relu = false) {
  using Values = Pack<T, kLanes>;
  CentredAffine mine[kLanes];
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    mine[lane] = coefficients(column.channel(lane));
  }
  const auto write = [&](int64_t at, Values values, const auto& extra) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const float sum = mine[lane].applied_to(values.lane[lane]) + extra(lane);
      values.lane[lane] = relu && sum < 0 ? 0 : sum;
    }
    static_cast<Values*>(norm.output)[at] = values;
  };
  if (residual == nullptr) {
    // Adding -0 changes no value, so the compiler leaves it out. Adding +0 would change a -0.
    column.visit(
        sweep, [&](int64_t at) { return column.load(norm.features, at); },
        [&](int64_t at, Values values) { write(at, values, [](int) { return -0.0F; }); });
    return;
  }
  column.template visit<2>(
      sweep,
      [&](int64_t at) {
        return std::array{column.load(norm.features, at), column.load(residual, at)};
      },
      [&](int64_t at, const std::array<Values, 2>& terms) {
        write(at, terms[0], [&](int lane) { return float(terms[1].lane[lane]); });
      });
}

/// What the batch's statistics make of a channel. `bias` may be null.
template <class T>
__device__ CentredAffine batch_affine(const Normalization& norm, const BatchStatistics& batch,
                                      const void* bias, int channel) {
  return {.mean = batch.mean[channel],
          .scale = batch.inverse_deviation[channel] * read_parameter<T>(norm, norm.weight, channel),
          .shift = bias != nullptr ? read_parameter<T>(norm, bias, channel) : 0};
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
    const auto affine = [&](int channel) {
      return batch_affine<T>(norm, batch, training.bias, channel);
    };
    normalize(column, norm, Sweep::backwards, affine, training.residual, training.relu);
  });
}

/// A cooperative kernel with one block on a multiprocessor: it reads several matrices at a time,
/// and needs more registers than VOXOPS_COOPERATIVE allows.
///
/// With kHasResidual, the first pass writes the gradient that has passed the ReLU, which is the
/// residual's. Each thread reads its own part of that again in the second pass.
template <class T, int kLanes, bool kHasResidual>
__global__ __launch_bounds__(kTeamThreads, 1) void batch_norm_backward(Normalization norm,
                                                                       NormBackward backward,
                                                                       GradientSums<double>* sums,
                                                                       GradientFit* fits) {
  using Part = Column<T, kLanes>;
  using Values = typename Part::Values;
  const BatchStatistics& batch = backward.batch;
  struct Operands {
    Values grad;
    Values features;
    Values result;  ///< only in the first pass, with a residual
  };
  const auto affines_of = [&](const Part& column) {
    std::array<CentredAffine, kLanes> affines;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      affines[lane] = batch_affine<T>(norm, batch, backward.bias, column.channel(lane));
    }
    return affines;
  };
  // As in torch, the gradient passes a NaN.
  const auto passed = [&](float grad, float feature, const CentredAffine& affine) {
    const bool repeats_relu = !kHasResidual && backward.bias != nullptr;
    return repeats_relu && float(T(affine.applied_to(feature))) <= 0 ? 0 : grad;
  };

  Part::for_each(norm, [&](const Part& column) {
    const auto affines = affines_of(column);
    GradientSums<float> mine[kLanes] = {};
    const auto read = [&](int64_t at) {
      return Operands{.grad = Part::load(backward.grad, at),
                      .features = Part::load(norm.features, at),
                      .result = kHasResidual ? Part::load(backward.result, at) : Values{}};
    };
    column.visit(Sweep::forwards, read, [&](int64_t at, Operands operands) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (kHasResidual && float(operands.result.lane[lane]) <= 0) {
          operands.grad.lane[lane] = T{};
        }
        const float feature = operands.features.lane[lane];
        const float upstream = passed(operands.grad.lane[lane], feature, affines[lane]);
        mine[lane].grad += upstream;
        mine[lane].weighted += upstream * (feature - affines[lane].mean);
      }
      if constexpr (kHasResidual) {
        static_cast<Values*>(backward.grad_residual)[at] = operands.grad;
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
    const auto affines = affines_of(column);
    GradientFit my_fits[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      my_fits[lane] = fits[column.channel(lane)];
    }
    const auto read = [&](int64_t at) {
      return Operands{.grad = Part::load(kHasResidual ? backward.grad_residual : backward.grad, at),
                      .features = Part::load(norm.features, at)};
    };
    column.visit(Sweep::backwards, read, [&](int64_t at, Operands operands) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const CentredAffine& affine = affines[lane];
        const float feature = operands.features.lane[lane];
        const float upstream = passed(operands.grad.lane[lane], feature, affine);
        operands.grad.lane[lane] =
            (upstream - my_fits[lane].mean_grad - (feature - affine.mean) * my_fits[lane].slope) *
            affine.scale;
      }
      static_cast<Values*>(norm.output)[at] = operands.grad;
    });
  });
}

template <class T, int kLanes>
__global__ __launch_bounds__(kTeamThreads, 2) void batch_norm_inference(Normalization norm,
                                                                        const void* bias,
                                                                        RunningStatistics running) {
  Column<T, kLanes>::for_each(norm, [&](const auto& column) {
    normalize(column, norm, Sweep::forwards, [&](int channel) {
      const auto of = [&](const void* vector) { return read_parameter<T>(norm, vector, channel); };
      return CentredAffine{.mean = of(running.mean),
                           .scale = of(norm.weight) * rsqrtf(of(running.variance) + running.eps),
                           .shift = of(bias)};
    });
  });
}

/// Calls body(a value of the features' type, the lanes of a pack, the items for team_blocks()).
/// `others` are further matrices that must allow those lanes, or null. An item is two packs, so
/// that a thread has a full batch of reads.
template <class Body>
void with_columns(const Normalization& norm, std::array<const void*, 2> others, const Body& body) {
  with_float(norm.type, [&]<class T>(T) {
    if constexpr (sizeof(T) <= 4) {
      with_lanes<T>(norm.channels, {norm.features, others[0], others[1]}, [&](auto lanes) {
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
  with_columns(norm, {training.residual}, run);
}

void launch_batch_norm_backward(Context& context, const Normalization& norm,
                                const NormBackward& backward) {
  const auto run = [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
    const auto [sums, fits] = context.scratch<GradientSums<double>, GradientFit>(
        int64_t{norm.channels} * team_blocks(items), norm.channels);
    constexpr const char* kName = "batch_norm_backward";
    if (backward.grad_residual != nullptr) {
      launch_cooperative<batch_norm_backward<T, kLanes, true>>(context, kName, items, norm,
                                                               backward, sums, fits);
    } else {
      launch_cooperative<batch_norm_backward<T, kLanes, false>>(context, kName, items, norm,
                                                                backward, sums, fits);
    }
  };
  with_columns(norm, {backward.grad, backward.result}, run);
}

void launch_batch_norm_inference(Context& context, const Normalization& norm, const void* bias,
                                 RunningStatistics running) {
  with_columns(
      norm, {}, [&]<class T, int kLanes>(T, std::integral_constant<int, kLanes>, int64_t items) {
        const Grid grid{.blocks = std::min(team_blocks(items), 2 * processor_count(context)),
                        .threads = kTeamThreads};
        launch_blocks<batch_norm_inference<T, kLanes>>(context, "batch_norm_inference", grid, norm,
                                                       bias, running);
      });
}

}  // namespace voxops::cuda
