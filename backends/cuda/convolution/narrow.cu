// Sparse convolution with few channels. A step of gather_product would have so little to multiply
// that its copies and its barrier would take most of the time. Here each warp works alone on a band
// of rows, and loads both operands straight into the registers that mma.sync reads.
//
// The product is transposed: the weight is the left operand, and eight rows of the features are the
// right one. mma.sync deals its operands out to quads, which are four neighbouring lanes. It does
// not care which channel stands where, as long as both operands agree. So the channels are placed
// such that each lane reads one piece of a row, and writes one:
//
//              quad q holds                     its member m holds
//   features   row q                            the m-th quarter of the inputs
//   weight     the q-th eighth of the outputs   the m-th quarter of the inputs
//   sums       the q-th eighth of the outputs   rows 2m and 2m + 1

#include "convolution/fixed_norm.cuh"
#include "convolution/mma.cuh"
#include "convolution/narrow.h"
#include "convolution/operands.h"
#include "convolution/output.cuh"
#include "support/warp.cuh"

namespace voxops::cuda {
namespace {

constexpr int kQuadLanes = 4;
constexpr int kQuads = kWarpSize / kQuadLanes;

/// A fragment of the weight covers a strip of this many outputs and a slice of this many inputs.
constexpr int kFragmentSide = 16;
constexpr int kMostNarrowChannels = 2 * kFragmentSide;

/// Every warp reads the weight anew, so it must stay in a multiprocessor's L1 cache.
constexpr int64_t kMostNarrowWeightBytes = 128 << 10;

/// How many fragments cover the matrix of one offset, in each direction.
struct FragmentCounts {
  int strips;
  int slices;

  constexpr explicit FragmentCounts(const Weight& weight)
      : strips(ceil_div(weight.outputs, kFragmentSide)),
        slices(ceil_div(weight.inputs, kFragmentSide)) {}

  constexpr int64_t values_per_offset() const {
    return int64_t{strips} * slices * kFragmentSide * kFragmentSide;
  }
};

/// Writes the weight as [offset][strip][slice][lane], each entry a Fragment of eight values. These
/// are two outputs by four inputs, in the order [pair of inputs][output][input of the pair].
__global__ void pack_fragments(Weight weight, uint16_t* packed) {
  constexpr int kValues = sizeof(Fragment) / sizeof(uint16_t);
  let_next_kernel_overlap();
  const FragmentCounts counts(weight);
  for_each_item(weight.volume * counts.values_per_offset(), [&](int item) {
    const int value = item % kValues;
    const int lane = item / kValues % kWarpSize;
    const int fragment = item / kValues / kWarpSize;
    const int slice = fragment % counts.slices;
    const int strip = fragment / counts.slices % counts.strips;
    const int offset = fragment / counts.slices / counts.strips;
    const int input = (lane % kQuadLanes * counts.slices + slice) * 4 + value / 4 * 2 + value % 2;
    const int output = (lane / kQuadLanes * counts.strips + strip) * 2 + value / 2 % 2;
    const int64_t place =
        offset * weight.offset_step + input * weight.input_step + output * weight.output_step;
    const bool exists = input < weight.inputs && output < weight.outputs;
    packed[item] = exists ? static_cast<const uint16_t*>(weight.data)[place] : 0;
  });
}

struct NarrowProduct : GatherProduct {
  const Fragment* packed_weight;
  /// Of the features. A kernel that worked it out itself would do so again for each load.
  uint32_t row_bytes;
  bool in_packs;  ///< see moves_in_packs()
};

/// The work of one warp. Its band is two octets of rows: those in the even places, and those in the
/// odd ones. As in gather_product, a source is the row of the features that an output row reads at
/// an offset, and the table is read in rounds of one offset for each lane.
template <class T, int kStrips, int kSlices>
class NarrowWarp {
  static constexpr int kOctets = kBandRows / kQuads;
  static constexpr int kBatch = 4;            ///< the offsets whose rows are in flight together
  static constexpr int kLanes = 2 * kStrips;  ///< the outputs of a row that one lane holds

  /// The band's sources at one offset, in shared memory.
  struct Sources {
    Pack<uint32_t, kBandRows> of_row;
    int offset;  ///< With the padding after it, it also spreads the lanes' stores over the banks.
  };

  /// This lane's piece of its quad's row in each octet.
  using Piece = Pack<uint32_t, 2 * kSlices>;
  using Pieces = std::array<Piece, kOctets>;

 public:
  static constexpr int kWarps = 4;  ///< in a block
  static constexpr int kThreads = kWarps * kWarpSize;
  /// What a thread needs so as not to spill its sums or its batch of pieces.
  static constexpr int kRegisters = 16 * (1 + kStrips + kSlices);
  /// The blocks that are to share a multiprocessor. Turing has no room for the threads of so many.
  static constexpr int kBlocks = kArchitecture >= 800 ? (64 << 10) / kRegisters / kThreads : 1;

  static constexpr int shared_bytes(int volume) {
    return kWarps * round_offsets(volume) * sizeof(Sources);
  }

  __device__ explicit NarrowWarp(const NarrowProduct& product)
      : product_(product),
        sources_(reinterpret_cast<Sources*>(dynamic_shared_memory()) +
                 warp_id() * round_offsets(product.weight.volume)),
        row_(product.row_at((blockIdx.x * kWarps + warp_id()) * kBandRows + lane_id() % kBandRows,
                            product.live_rows())) {}

  __device__ void run() {
    // Block 0 stays even with no rows, so that this kernel cannot end before the one before it.
    if (blockIdx.x > 0 && __all_sync(kFullWarp, row_ < 0)) {
      return;
    }
    for (int first = 0; first < product_.weight.volume; first += kWarpSize) {
      const int count = load_sources(first);
      wait_for_overlapped_kernel();
      let_next_kernel_overlap();
      multiply_round(count);
    }
    write_outputs();
  }

 private:
  /// The room for a round's offsets, which are read in whole batches.
  static constexpr int round_offsets(int volume) {
    return ceil_div(std::min(volume, int{kWarpSize}), kBatch) * kBatch;
  }

  __device__ static int quad() { return lane_id() / kQuadLanes; }
  __device__ static int member() { return lane_id() % kQuadLanes; }

  /// Lists in `sources_` those offsets of the round from `first_offset` on at which the band has a
  /// source, and returns their number.
  __device__ int load_sources(int first_offset) const {
    // A place with no row and a lane with no offset look up valid ones, whose results go unused. A
    // branch would keep the loads from being in flight together. An entry is read only once, so the
    // caches need not keep it.
    const int volume = product_.weight.volume;
    const bool has_offset = first_offset + lane_id() < volume;
    const int32_t* column =
        in_registers(product_.neighbors.table() + min(first_offset + lane_id(), volume - 1));
    const uint32_t row = max(row_, 0);
    Pack<uint32_t, kBandRows> sources;
    uint32_t lowest = UINT32_MAX;
#pragma unroll
    for (int i = 0; i < kBandRows; ++i) {
      sources.lane[i] =
          __ldcs(column + uint64_t{__shfl_sync(kFullWarp, row, i)} * uint32_t(volume));
      lowest = min(lowest, sources.lane[i]);
    }
    const bool is_listed = has_offset && lowest < product_.features.count;
    const unsigned listed = __ballot_sync(kFullWarp, is_listed);
    __syncwarp();
    if (is_listed) {
      Sources& mine = sources_[__popc(listed & lanes_below())];
      mine.of_row = sources;
      mine.offset = first_offset + lane_id();
    }
    __syncwarp();
    return __popc(listed);
  }

  /// Adds the products of the `count` offsets that are listed, from the lowest up.
  __device__ void multiply_round(int count) {
    const GroupedRows& features = product_.features;
    const int channel = member() * sizeof(Piece) / sizeof(T);
    const char* my_piece =
        in_registers(static_cast<const char*>(features.data) + channel * sizeof(T));
    // A piece beyond the end of a row is a gap in every row.
    const uint32_t rows = channel < features.group_pitch ? features.count : 0;

    for (int first = 0; first < count; first += kBatch) {
      Pieces batch[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const auto sources =
            reinterpret_cast<const Pack<uint32_t, kOctets>*>(sources_ + first + i)[quad()];
#pragma unroll
        for (int octet = 0; octet < kOctets; ++octet) {
          if (const uint32_t source = sources.lane[octet]; first + i < count && source < rows) {
            batch[i][octet] = load_piece(my_piece + uint64_t{source} * product_.row_bytes);
          }
        }
      }
      __syncwarp();  // It keeps the compiler from putting loads after the first product.
#pragma unroll
      for (int i = 0; i < kBatch && first + i < count; ++i) {
        multiply(sources_[first + i].offset, batch[i]);
      }
    }
  }

  /// The features go past the L1 cache, where they would push out the weight.
  __device__ static Piece load_piece(const char* address) {
    using Vector = std::conditional_t<sizeof(Piece) == 16, uint4, uint2>;
    const Vector words = __ldcg(reinterpret_cast<const Vector*>(address));
    return reinterpret_cast<const Piece&>(words);
  }

  __device__ void multiply(int offset, const Pieces& pieces) {
    const Fragment* fragments =
        product_.packed_weight + lane_id() + offset * kStrips * kSlices * kWarpSize;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const Fragment factors = fragments[(strip * kSlices + slice) * kWarpSize];
#pragma unroll
        for (int octet = 0; octet < kOctets; ++octet) {
          const uint32_t* words = pieces[octet].lane + 2 * slice;
          mma<T>(sums_[octet][strip], factors, words[0], words[1]);
        }
      }
    }
  }

  /// The bias and the norm of this lane's outputs, which start at `channel`, as one step.
  __device__ std::array<Affine<float>, kLanes> affines_from(int channel) const {
    // Lane i works out output i, so that the warp reads each vector with a single load.
    static_assert(kMostNarrowChannels <= kWarpSize);
    const Affine<float> mine =
        affine_of_channel<T>(product_.output, min(lane_id(), product_.output.channels - 1));
    std::array<Affine<float>, kLanes> affines;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      affines[lane] = {.factor = __shfl_sync(kFullWarp, mine.factor, channel + lane),
                       .shift = __shfl_sync(kFullWarp, mine.shift, channel + lane)};
    }
    return affines;
  }

  __device__ void write_outputs() const {
    const Output& output = product_.output;
    const int channel = quad() * kLanes;
    const int remaining = output.channels - channel;
    const auto start_of = [&](int row) {
      return int64_t{row} * (output.channels + output.gap) + channel;
    };
    int rows[2 * kOctets];  // The lane has two rows of each octet.
    PackWords<T, kLanes> residuals[2 * kOctets] = {};
#pragma unroll
    for (int i = 0; i < 2 * kOctets; ++i) {
      rows[i] = __shfl_sync(kFullWarp, row_, member() * 2 * kOctets + i);
      if (product_.in_packs && rows[i] >= 0 && remaining > 0) {
        residuals[i] = load_residual<T, kLanes>(output, rows[i], start_of(rows[i]));
      }
    }
    const auto affines = affines_from(channel);
#pragma unroll
    for (int i = 0; i < 2 * kOctets; ++i) {
      Pack<float, kLanes> sums;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums.lane[lane] =
            affines[lane].applied_to(sums_[i % kOctets][lane / 2][lane % 2 * 2 + i / kOctets]);
      }
      if (rows[i] < 0 || remaining <= 0) {
        continue;
      }
      if (product_.in_packs) {
        store_pack<T>(output, start_of(rows[i]), sums, residuals[i]);
      } else {
        store_outputs<T>(output, rows[i], start_of(rows[i]), sums, remaining, /*in_packs=*/false);
      }
    }
  }

  const NarrowProduct& product_;
  Sources* sources_;  ///< for each offset of the round
  int row_;           ///< in lane i, the row in the band's i-th place, or a negative number
  /// The four sums of an octet and a strip are two outputs by two rows.
  float sums_[kOctets][kStrips][4] = {};
};

template <class Warp>
__global__ __launch_bounds__(Warp::kThreads, Warp::kBlocks) void narrow_product(
    const __grid_constant__ NarrowProduct product) {
  if constexpr (kArchitecture >= 800) {
    Warp(product).run();
  } else {
    __trap();
  }
}

template <class Warp>
void launch_warps(const Context& context, const NarrowProduct& product) {
  const Grid grid{.blocks = ceil_div(product.rows, Warp::kWarps * kBandRows),
                  .threads = Warp::kThreads,
                  .shared_bytes = Warp::shared_bytes(product.weight.volume),
                  .overlaps = product.may_overlap()};
  launch_blocks<narrow_product<Warp>>(context, "narrow_product", grid, product);
}

template <class T>
void launch_narrow_of(Context& context, const GatherProduct& product) {
  const FragmentCounts counts(product.weight);
  const void* packed = product.counted.packed_weight;
  NarrowProduct narrow{product};
  narrow.packed_weight = static_cast<const Fragment*>(
      packed != nullptr ? packed
                        : pack_narrow_weight(context, product.weight, from_scratch(context)));
  narrow.row_bytes = product.features.pitch() * sizeof(T);
  narrow.in_packs = moves_in_packs<T>(product.output, product.output.channels);
  if (counts.strips == 1 && counts.slices == 1) {
    launch_warps<NarrowWarp<T, 1, 1>>(context, narrow);
  } else if (counts.strips == 1) {
    launch_warps<NarrowWarp<T, 1, 2>>(context, narrow);
  } else if (counts.slices == 1) {
    launch_warps<NarrowWarp<T, 2, 1>>(context, narrow);
  } else {
    launch_warps<NarrowWarp<T, 2, 2>>(context, narrow);
  }
}

}  // namespace

bool is_narrow(const GatherProduct& product) {
  const Weight& weight = product.weight;
  const int value_bytes = size_of(product.type);
  return product.path == Path::mma && !product.is_masked() && value_bytes == 2 &&
         weight.groups == 1 && std::max(weight.inputs, weight.outputs) <= kMostNarrowChannels &&
         weight.volume * FragmentCounts(weight).values_per_offset() * value_bytes <=
             kMostNarrowWeightBytes;
}

const void* pack_narrow_weight(Context& context, const Weight& weight,
                               const AllocateBytes& allocate) {
  const int64_t values = weight.volume * FragmentCounts(weight).values_per_offset();
  auto* packed = static_cast<uint16_t*>(allocate(values * sizeof(uint16_t)));
  launch<pack_fragments>(context, "pack_fragments", values, weight, packed);
  return packed;
}

void launch_narrow_product(Context& context, const GatherProduct& product) {
  if (product.type == FloatType::float16) {
    launch_narrow_of<__half>(context, product);
  } else {
    launch_narrow_of<__nv_bfloat16>(context, product);
  }
}

}  // namespace voxops::cuda
