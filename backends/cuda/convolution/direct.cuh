// What the direct kernels on rows share: those of a sparse tensor, and of a channels-last image.
#pragma once

#include "convolution/fixed_norm.cuh"
#include "convolution/operands.h"
#include "convolution/output.cuh"

namespace voxops::cuda {

/// A thread's sums: one pack of the output channels of one row. With kInPacks each channel is a
/// group, and the rows are aligned, so the inputs are one pack as well.
template <class T, bool kInPacks>
class DirectSums {
 public:
  static constexpr int kLanes = 16 / sizeof(T);
  using Values = Pack<T, kLanes>;

  static constexpr int packs_of(const Output& output) { return ceil_div(output.channels, kLanes); }

  __device__ DirectSums(const DirectWeight& weight, const Output& output, int pack)
      : weight_(weight), output_(output), first_(pack * kLanes) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      places_[lane] = min(first_ + lane, output.channels - 1) / weight.outputs * weight.inputs;
    }
  }

  /// For each lane, one input channel of the lane's group. `row` points at that input of group 0.
  __device__ Values load(const T* row) const {
    if constexpr (kInPacks) {
      return *reinterpret_cast<const Values*>(row + first_);
    } else {
      Values values;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        values.lane[lane] = __ldg(row + places_[lane]);
      }
      return values;
    }
  }

  __device__ void add(int offset, int input, const Values& values) {
    const Values factors = *reinterpret_cast<const Values*>(static_cast<const T*>(weight_.data) +
                                                            offset * weight_.offset_step +
                                                            input * weight_.input_step + first_);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      sums_.lane[lane] += Real<T>(values.lane[lane]) * Real<T>(factors.lane[lane]);
    }
  }

  __device__ void add_bias() {
    if (const T* bias = static_cast<const T*>(output_.bias); bias != nullptr) {
      const auto shifts = gather_pack<Values>(bias + first_, 1, output_.channels - first_);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums_.lane[lane] += Real<T>(shifts.lane[lane]);
      }
    }
  }

  __device__ void apply_norm() {
    if (output_.norm.exists()) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const int channel = min(first_ + lane, output_.channels - 1);
        sums_.lane[lane] = norm_of_channel<T>(output_.norm, channel).applied_to(sums_.lane[lane]);
      }
    }
  }

  __device__ void store(int row) const {
    store_outputs<T>(output_, row, output_.start_of(row) + first_, sums_, output_.channels - first_,
                     kInPacks);
  }

 private:
  const DirectWeight& weight_;
  const Output& output_;
  int first_;
  int places_[kLanes];  ///< of each lane's group, in a row of inputs
  Pack<Real<T>, kLanes> sums_{};
};

/// Calls body(T{}, std::bool_constant<kInPacks>{}) for the DirectSums that suits the input `rows`.
template <class Body>
void with_direct_sums(FloatType type, const Weight& weight, const void* rows, const Output& output,
                      const Body& body) {
  with_float(type, [&]<class T>(T) {
    if (weight.is_channelwise() && is_aligned<T>(output.channels, {rows}) &&
        moves_in_packs<T>(output, output.channels)) {
      body(T{}, std::true_type{});
    } else {
      body(T{}, std::false_type{});
    }
  });
}

}  // namespace voxops::cuda
