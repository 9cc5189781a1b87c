#pragma once

// What the convolution launchers take.

#include <functional>

#include "support/context.h"
#include "support/live_rows.h"
#include "voxops/ops/convolution/pair_list.h"
#include "voxops/ops/masked/window.h"

namespace voxops::cuda {

/// The code that multiplies. The last three work on tiles, and each of them needs a newer GPU than
/// the one before.
enum class Path : std::uint8_t {
  direct,  ///< no tiles: a thread sums a few outputs; for has_narrow_groups()
  fma,
  mma,
  wgmma,
};

/// A matrix whose columns are cut into groups, each starting `group_pitch` after the one before.
struct GroupedRows {
  const void* data;
  int count;
  int groups;
  int channels;  ///< in a group; zeros fill the rest of its pitch
  int group_pitch;
  int gap = 0;  ///< between rows, in a range of a wider matrix's columns

  constexpr int64_t pitch() const { return int64_t{groups} * group_pitch + gap; }
};

/// The view [volume, groups, inputs, outputs] of convolution_impl.h. A step may be negative.
struct Weight {
  const void* data;
  int volume;
  int groups;
  int inputs;
  int outputs;
  int64_t offset_step;
  int64_t group_step;
  int64_t input_step;
  int64_t output_step;

  /// Whether each group is one channel, in and out.
  constexpr bool is_channelwise() const { return inputs == 1 && outputs == 1; }
};

/// Batch norm by fixed statistics, with a value for each output channel in each vector.
struct FixedNorm {
  const void* mean = nullptr;      ///< null if the statistics are folded into the scale and shift
  const void* variance = nullptr;  ///< null if the mean is
  const void* scale = nullptr;     ///< null for ones
  const void* shift = nullptr;     ///< null for zeros
  double eps = 0;
  bool is_float32 = false;  ///< whether the vectors are; if not, they have the features' type

  constexpr bool exists() const { return mean != nullptr || scale != nullptr; }
};

/// Where results go, and what is applied to them on the way, in the order of the members.
struct Output {
  void* data;
  int channels;
  int gap = 0;  ///< between rows, as in GroupedRows; the residual has none
  int plane;    ///< 1 for rows; else the pixels of one channel of an NCHW image
  const void* bias;
  FixedNorm norm{};  ///< only for a sparse convolution
  const void* residual;
  bool relu;

  /// The element that holds the first channel of `row`. Further channels lie `plane` apart.
  constexpr int64_t start_of(int row) const {
    return plane == 1 ? int64_t{row} * (channels + gap)
                      : int64_t{row / plane} * plane * channels + row % plane;
  }
};

/// Where the neighbours of an output row come from. A kernel branches on the kind once for each 32
/// offsets, outside its main loop. As a template parameter, the kind would double the kernels that
/// are slowest to compile.
class Neighbors {
 public:
  /// A sparse convolution reads them from a table [rows, volume], in which an entry out of range is
  /// a gap.
  static constexpr Neighbors from_table(const int32_t* entries) {
    return Neighbors(Kind::table, entries, {});
  }

  /// A masked convolution computes them from the number of a pixel.
  static constexpr Neighbors from_window(const Window& window) {
    return Neighbors(Kind::window, nullptr, window);
  }

  constexpr bool is_window() const { return kind_ == Kind::window; }

  // Each of these two has a meaning only for its own kind.
  constexpr const int32_t* table() const { return table_; }
  constexpr const Window& window() const { return window_; }

 private:
  enum class Kind : std::uint8_t { table, window };

  constexpr Neighbors(Kind kind, const int32_t* table, const Window& window)
      : kind_(kind), table_(table), window_(window) {}

  Kind kind_;
  const int32_t* table_;
  Window window_;
};

/// What a counted convolution (see counted_impl.h) knows beyond a plain one.
struct Counted {
  const int32_t* count = nullptr;  ///< of the live output rows; null in a plain convolution
  int usual_rows = 0;
  bool reuses_table = false;  ///< see ConvolutionHints
  /// What pack_product_weight() has made for this path and these usual rows, or null.
  void* packed_weight = nullptr;

  constexpr bool exists() const { return usual_rows > 0; }
};

/// Output row m is the sum, over the offsets k, of m's neighbour at k times weight[k].
struct GatherProduct {
  FloatType type;
  Path path;
  GroupedRows features;
  Weight weight;
  Neighbors neighbors;
  int rows;  ///< of the output
  /// [rows]: the rows in the order in which tiles take them, or null for their own order. A masked
  /// convolution lists only its active pixels, and then -1. Its other rows get zeros.
  const int32_t* order;
  Output output;
  Counted counted{};

  constexpr bool is_masked() const { return neighbors.is_window(); }

  /// A guess at the number of rows to compute, for choosing a tile. The true number of a mask's
  /// active pixels stays on the device.
  constexpr int likely_rows() const {
    if (counted.exists()) {
      return counted.usual_rows;
    }
    return is_masked() ? rows / 4 : rows;
  }

  /// Only device code may ask. In any order, the live rows come before the padding.
  constexpr int live_rows() const {
    return LiveRows{.capacity = rows, .count = counted.count}.live();
  }

  /// The row at a place in the order. It is negative if there is none, or if the entry is not below
  /// `end`.
  constexpr int row_at(int place, int end) const {
    const int row = order != nullptr && place < rows ? order[place] : place;
    return row < end ? row : -1;
  }

  /// Whether the kernel may start while the one before it runs, and read the table meanwhile. The
  /// one before is usually this call's packing of the weight.
  constexpr bool may_overlap() const {
    return counted.packed_weight == nullptr || counted.reuses_table;
  }
};

void launch_gather_product(Context& context, GatherProduct product);

/// Returns device memory of so many bytes, aligned to 16.
using AllocateBytes = std::function<void*(int64_t)>;

/// Packs the weight as launch_gather_product() would, but into memory that outlives the call. It
/// reads only the product's type, path, weight and usual rows. The direct path allocates nothing.
void pack_product_weight(Context& context, const GatherProduct& product,
                         const AllocateBytes& allocate);

/// For each offset, the sum over its pairs of features[source] times grad[target], as an outer
/// product.
struct WeightGradient {
  FloatType type;
  Path path;
  GroupedRows features;
  GroupedRows grad;
  PairList pairs;  ///< the launcher chooses its shares
  void* result;    ///< [volume, features.channels, groups * grad.channels]
};

void launch_weight_gradient(Context& context, WeightGradient gradient);

/// The newest path that this build has for the current device.
Path newest_path(const Context& context);

}  // namespace voxops::cuda
