#include <algorithm>
#include <span>

#include "convolution/microkernel.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/threaded.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// The pairs that are gathered at a time.
constexpr int kBatch = 96;
constexpr int kPrefetchDistance = 8;
constexpr int64_t kMostShares = 64;
constexpr int64_t kMostPartialBytes = 64 << 20;

/// A matrix whose columns are cut into groups.
template <class Real>
struct GroupedRows {
  const Real* data;
  int64_t count;
  int64_t groups;
  int64_t channels;  ///< in a group
  int64_t padded;    ///< the same in a batch

  const Real* row(int64_t number) const { return data + number * groups * channels; }
  bool has(int32_t number) const { return static_cast<uint32_t>(number) < count; }

  void prefetch_group(int32_t number, int64_t group) const {
    for (int64_t channel = 0; has(number) && channel < channels; channel += 64 / sizeof(Real)) {
      prefetch(row(number) + group * channels + channel);
    }
  }
};

/// Adds the outer products of pairs to a partial [group][padded input][padded output].
template <class Real>
class OuterProducts {
 public:
  OuterProducts(const GroupedRows<Real>& features, const GroupedRows<Real>& grad)
      : features_(features),
        grad_(grad),
        left_(kBatch * features.padded),
        right_(kBatch * grad.padded) {}

  void add(std::span<const Pair> pairs, Real* partial) {
    for (int64_t group = 0; group < grad_.groups; ++group) {
      for (size_t next = 0; next < pairs.size();) {
        const int count = gather(pairs, next, group);
        multiply(count, partial + group * features_.padded * grad_.padded);
      }
    }
  }

  /// For narrow groups. The partial is [input][output][group].
  void add_direct(std::span<const Pair> pairs, Real* partial) const {
    vectorized([&, groups = grad_.groups, inputs = features_.channels, outputs = grad_.channels] {
      for (const auto [source, target] : pairs) {
        if (!features_.has(source) || !grad_.has(target)) {
          continue;
        }
        const Real* left = features_.row(source);
        const Real* right = grad_.row(target);
        if (inputs * outputs == 1) {
#pragma omp simd
          for (int64_t group = 0; group < groups; ++group) {
            partial[group] += left[group] * right[group];
          }
          continue;
        }
        for (int64_t entry = 0; entry < inputs * outputs; ++entry) {
          for (int64_t group = 0; group < groups; ++group) {
            partial[entry * groups + group] +=
                left[group * inputs + entry / outputs] * right[group * outputs + entry % outputs];
          }
        }
      }
    });
  }

 private:
  int gather(std::span<const Pair> pairs, size_t& next, int64_t group) {
    int count = 0;
    for (; count < kBatch && next < pairs.size(); ++next) {
      const Pair ahead = pairs[std::min(next + kPrefetchDistance, pairs.size() - 1)];
      features_.prefetch_group(ahead.source, group);
      grad_.prefetch_group(ahead.target, group);
      if (const auto [source, target] = pairs[next]; features_.has(source) && grad_.has(target)) {
        std::copy_n(features_.row(source) + group * features_.channels, features_.channels,
                    left_.data() + count * features_.padded);
        std::copy_n(grad_.row(target) + group * grad_.channels, grad_.channels,
                    right_.data() + count * grad_.padded);
        ++count;
      }
    }
    return count;
  }

  void multiply(int count, Real* partial) const {
    with_microkernel<Real>(grad_.channels, [&]<class Kernel>(Kernel) {
      const int64_t pitch = features_.padded;
      for (int64_t output = 0; output < grad_.padded; output += Kernel::kColumns) {
        for (int64_t input = 0; input < pitch; input += kBlockRows) {
          std::array<Real*, kBlockRows> sums;
          for (int i = 0; i < kBlockRows; ++i) {
            sums[i] = partial + (input + i) * grad_.padded + output;
          }
          const Real* left = left_.data() + input;
          Kernel::add_product(
              sums, [=](int i, int64_t d) { return left[d * pitch + i]; }, right_.data() + output,
              grad_.padded, count);
        }
      }
    });
  }

  GroupedRows<Real> features_;
  GroupedRows<Real> grad_;
  std::vector<Real> left_;
  std::vector<Real> right_;
};

template <class Real>
Tensor weight_gradient(const Tensor& source, const Tensor& upstream, PairList pairs,
                       int64_t groups) {
  const int64_t inputs = source.size(1) / groups;
  const int64_t outputs = upstream.size(1) / groups;
  const bool direct = has_narrow_groups(groups, inputs, outputs);
  const GroupedRows<Real> features{source.const_data_ptr<Real>(), source.size(0), groups, inputs,
                                   direct ? inputs : round_up(inputs, kBlockRows)};
  const GroupedRows<Real> grad{upstream.const_data_ptr<Real>(), upstream.size(0), groups, outputs,
                               direct ? outputs : round_up(outputs, panel_width<Real>(outputs))};
  const int64_t size = groups * features.padded * grad.padded;
  // The cut does not follow the thread count, so the result does not either.
  const int64_t affordable = kMostPartialBytes / sizeof(Real) / size;
  pairs.shares = static_cast<int>(
      std::min({pairs.capacity / 1024 + 1, std::max<int64_t>(affordable, 8), kMostShares}));
  const Buffer<Real> partials(pairs.segments() * size);
  parallel_for(pairs.shares, [&](int share) {
    OuterProducts<Real> products(features, grad);
    pairs.for_each_of_share(share, [&](const PairList::Segment& segment) {
      const std::span own(pairs.pairs + segment.begin, pairs.pairs + segment.end);
      Real* partial = partials.data() + segment.number * size;
      std::fill_n(partial, size, 0);
      direct ? products.add_direct(own, partial) : products.add(own, partial);
    });
  });

  Tensor result = allocate({pairs.volume, inputs, groups * outputs}, source.scalar_type());
  Real* data = result.mutable_data_ptr<Real>();
  const int64_t group_step = direct ? 1 : features.padded * grad.padded;
  const int64_t output_step = direct ? groups : 1;
  Chunks(pairs.volume, /*cost=*/size).for_each([&](Chunk chunk) {
    for (int offset = chunk.begin; offset < chunk.end; ++offset) {
      const auto [first, end] = pairs.segments_of(offset);
      for (int64_t line = 0; line < inputs * groups; ++line) {
        Real* sums = data + (offset * inputs * groups + line) * outputs;
        const Real* part = partials.data() + line / groups * grad.padded * output_step +
                           line % groups * group_step;
        std::fill_n(sums, outputs, 0);
        for (int64_t segment = first; segment < end; ++segment) {
          for (int64_t output = 0; output < outputs; ++output) {
            sums[output] += part[segment * size + output * output_step];
          }
        }
      }
    }
  });
  return result;
}

Tensor convolution_backward_weight(const Tensor& features, const Tensor& grad,
                                   const Tensor& neighbors, at::TensorList pairs, int64_t groups) {
  const auto compute =
      features.scalar_type() == at::kDouble ? weight_gradient<double> : weight_gradient<float>;
  return compute(widened(features), widened(grad), view_pair_list(pairs, neighbors), groups)
      .to(features.scalar_type());
}

}  // namespace

REGISTER_DEVICE_IMPL(convolution_backward_weight_impl, CPU,
                     Threaded<convolution_backward_weight>::run);

}  // namespace voxops::cpu
