#include "convolution/gather_product.h"

#include <algorithm>
#include <vector>

#include "convolution/microkernel.h"
#include "support/dtypes.h"
#include "support/parallel.h"
#include "voxops/ops/convolution/convolution_impl.h"

namespace voxops::cpu {
namespace {

constexpr int64_t kTileBytes = 128 << 10;
/// The inputs of a panel that are multiplied at a time, so that it stays in the first-level cache.
constexpr int64_t kPanelBytes = 16 << 10;

}  // namespace

/// The pairs of one tile and offset. Spare ones, which add to a spare row, fill the last block.
template <class Real>
struct GatherProduct<Real>::Pairs {
  std::vector<const Real*> sources;
  std::vector<Real*> sums;
  int count = 0;
};

template <class Real>
GatherProduct<Real>::GatherProduct(const at::Tensor& weight)
    : volume_(weight.size(0)),
      groups_(weight.size(1)),
      inputs_(weight.size(2)),
      outputs_(weight.size(3)),
      direct_(has_narrow_groups(groups_, inputs_, outputs_)),
      panel_width_(direct_ ? groups_ * outputs_ : panel_width<Real>(outputs_)),
      group_pitch_(direct_ ? outputs_ : round_up(outputs_, panel_width_)),
      packed_(volume_ * groups_ * inputs_ * group_pitch_) {
  with_float(weight.scalar_type(), [&]<class T>(T) { pack<T>(weight); });
}

template <class Real>
template <class T>
void GatherProduct<Real>::pack(const at::Tensor& weight) {
  const T* data = weight.const_data_ptr<T>();
  const at::IntArrayRef step = weight.strides();
  const int64_t columns = groups_ * group_pitch_;
  Chunks(volume_, /*cost=*/inputs_ * columns).for_each([&](Chunk chunk) {
    for (int64_t offset = chunk.begin; offset < chunk.end; ++offset) {
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t output = column % group_pitch_;
        const int64_t in_panel = column % panel_width_;
        const T* from = data + offset * step[0] + column / group_pitch_ * step[1];
        Real* to = packed_.data() + (offset * columns + column - in_panel) * inputs_ + in_panel;
        for (int64_t input = 0; input < inputs_; ++input) {
          to[input * panel_width_] =
              output < outputs_ ? static_cast<Real>(from[input * step[2] + output * step[3]]) : 0;
        }
      }
    }
  });
}

template <class Real>
void GatherProduct<Real>::multiply(const Pairs& pairs, int offset) const {
  with_microkernel<Real>(outputs_, [&]<class Kernel>(Kernel) {
    constexpr int64_t kDepth = kPanelBytes / sizeof(Real) / Kernel::kColumns;
    const int64_t columns = groups_ * group_pitch_;
    for (int64_t column = 0; column < columns; column += Kernel::kColumns) {
      const Real* panel = packed_.data() + (offset * columns + column) * inputs_;
      for (int64_t input = 0; input < inputs_; input += kDepth) {
        const int64_t channel = column / group_pitch_ * inputs_ + input;
        for (int first = 0; first < pairs.count; first += kBlockRows) {
          std::array<const Real*, kBlockRows> sources;
          std::array<Real*, kBlockRows> sums;
          for (int i = 0; i < kBlockRows; ++i) {
            sources[i] = pairs.sources[first + i] + channel;
            sums[i] = pairs.sums[first + i] + column;
          }
          Kernel::add_product(
              sums, [&](int i, int64_t d) { return sources[i][d]; },
              panel + input * Kernel::kColumns, Kernel::kColumns,
              std::min(kDepth, inputs_ - input));
        }
      }
    }
  });
}

template <class Real>
void GatherProduct<Real>::multiply_direct(const Pairs& pairs, int offset) const {
  vectorized([&, groups = groups_, inputs = inputs_, outputs = outputs_] {
    const Real* weight = packed_.data() + offset * inputs * groups * outputs;
    for (int pair = 0; pair < pairs.count; ++pair) {
      const Real* source = pairs.sources[pair];
      Real* sums = pairs.sums[pair];
      if (inputs * outputs == 1) {
#pragma omp simd
        for (int64_t group = 0; group < groups; ++group) {
          sums[group] += source[group] * weight[group];
        }
        continue;
      }
      for (int64_t entry = 0; entry < inputs * outputs; ++entry) {
        const int64_t input = entry / outputs;
        for (int64_t group = 0, column = entry % outputs; group < groups;
             ++group, column += outputs) {
          sums[column] +=
              source[group * inputs + input] * weight[input * groups * outputs + column];
        }
      }
    }
  });
}

template <class Real>
void GatherProduct<Real>::run(const Real* features, int64_t sources, const int32_t* table,
                              int64_t rows, Finish finish) const {
  const int64_t pitch = groups_ * group_pitch_;
  const int64_t source_pitch = groups_ * inputs_;
  const auto tile_rows =
      static_cast<int>(std::clamp<int64_t>(kTileBytes / sizeof(Real) / pitch, 96, 512));
  Chunks(rows, /*cost=*/volume_ * (1 + inputs_ * pitch / 128)).for_each([&](Chunk chunk) {
    const int most = std::min(tile_rows, chunk.end - chunk.begin);
    const Buffer<Real> tile((most + 1) * pitch);
    Pairs pairs{std::vector<const Real*>(most + kBlockRows), std::vector<Real*>(most + kBlockRows)};
    for (int first = chunk.begin; first < chunk.end; first += tile_rows) {
      const int count = std::min(tile_rows, chunk.end - first);
      std::fill_n(tile.data(), (count + 1) * pitch, 0);
      for (int offset = 0; offset < volume_; ++offset) {
        int found = 0;
        for (int row = 0; row < count; ++row) {
          const int32_t source = table[(first + row) * volume_ + offset];
          const bool present = static_cast<uint32_t>(source) < sources;
          pairs.sources[found] = features + select(present, source, 0) * source_pitch;
          pairs.sums[found] = tile.data() + row * pitch;
          found += static_cast<int>(present);
        }
        std::fill_n(&pairs.sources[found], kBlockRows, pairs.sources[0]);
        std::fill_n(&pairs.sums[found], kBlockRows, tile.data() + count * pitch);
        pairs.count = found;
        direct_ ? multiply_direct(pairs, offset) : multiply(pairs, offset);
      }
      for (int64_t row = 0; group_pitch_ != outputs_ && row < count;
           ++row) {  // Closes the padding.
        Real* sums = tile.data() + row * pitch;
        for (int64_t group = 1; group < groups_; ++group) {
          std::copy(sums + group * group_pitch_, sums + group * group_pitch_ + outputs_,
                    sums + group * outputs_);
        }
      }
      finish(first, count, tile.data(), pitch);
    }
  });
}

template class GatherProduct<float>;
template class GatherProduct<double>;

}  // namespace voxops::cpu
