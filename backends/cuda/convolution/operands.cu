#include "convolution/mma.cuh"
#include "convolution/operands.h"

namespace voxops::cuda {
namespace {

template <class Bits>
using Chunk = Pack<Bits, kChunkBytes / sizeof(Bits)>;

template <class Bits>
__global__ void pad_rows(GroupedRows rows, int chunks, Chunk<Bits>* padded) {
  for_each_item(int64_t{rows.count} * rows.groups * chunks, [&](int64_t item) {
    const int64_t group = item / chunks;
    const int first = static_cast<int>(item - group * chunks) * (kChunkBytes / sizeof(Bits));
    const int64_t start =
        group * rows.group_pitch + (rows.gap > 0 ? group / rows.groups * rows.gap : 0);
    padded[item] = gather_pack<Chunk<Bits>>(static_cast<const Bits*>(rows.data) + start + first, 1,
                                            rows.channels - first);
  });
}

struct Packing {
  int columns;
  int depth;
  Layout layout;
  bool interleaved;
  int column_tiles;
  int depth_steps;
  bool for_tensor_cores;
};

/// One direction of a weight's matrix, from the corner of a tile on.
struct Direction {
  int extent;     ///< of the tile
  int remaining;  ///< in the matrix
  int64_t step;
};

/// A thread writes one chunk. blockIdx.x numbers the tiles, and blockIdx.y the parts of one.
template <class Bits>
__global__ void pack_weight(Weight weight, Packing packing, char* packed) {
  constexpr int kLanes = kChunkBytes / sizeof(Bits);
  let_next_kernel_overlap();
  const int input = blockIdx.x % packing.depth_steps * packing.depth;
  const int offset = blockIdx.x / packing.depth_steps % weight.volume;
  const int tile = blockIdx.x / packing.depth_steps / weight.volume;
  const int output = tile % packing.column_tiles * packing.columns;
  const Bits* corner = static_cast<const Bits*>(weight.data) + offset * weight.offset_step +
                       tile / packing.column_tiles * weight.group_step + input * weight.input_step +
                       output * weight.output_step;
  const Direction inputs{
      .extent = packing.depth, .remaining = weight.inputs - input, .step = weight.input_step};
  const Direction outputs{
      .extent = packing.columns, .remaining = weight.outputs - output, .step = weight.output_step};
  const Direction down = packing.layout == Layout::by_depth ? inputs : outputs;
  const Direction across = packing.layout == Layout::by_depth ? outputs : inputs;

  // Neighbouring threads follow the weight's shorter stride, so that their loads share cache lines.
  const int chunks = across.extent / kLanes;
  const int item = blockIdx.y * blockDim.x + threadIdx.x;
  const int row = across.step < down.step ? item / chunks : item % down.extent;
  const int chunk = across.step < down.step ? item % chunks : item / down.extent;
  const int line = packing.interleaved ? interleaved_channel(row, kLanes) : row;
  Chunk<Bits> values = gather_pack<Chunk<Bits>>(
      corner + line * down.step + chunk * kLanes * across.step, across.step,
      line < down.remaining ? across.remaining - chunk * kLanes : 0);
  if constexpr (sizeof(Bits) == 4) {
#pragma unroll
    for (Bits& bits : values.lane) {
      bits = packing.for_tensor_cores ? rounded_to_tf32(bits) : bits;
    }
  }
  const int64_t tile_bytes = down.extent * chunks * kChunkBytes;
  if (item == 0 && offset == 0 && input == 0) {
    reinterpret_cast<unsigned*>(packed + gridDim.x * tile_bytes)[tile] = 0;
  }
  char* image = packed + blockIdx.x * tile_bytes;
  *reinterpret_cast<Chunk<Bits>*>(
      image + place_in_tile(row, chunk, down.extent, chunks, packing.for_tensor_cores)) = values;
  // In a masked convolution, the next kernel waits for this one alone, yet reads what the kernel
  // before this one writes. So this one must not end first.
  wait_for_overlapped_kernel();
}

template <class Bits>
__global__ void pack_direct_weight(Weight weight, int pitch, Bits* packed) {
  for_each_item(int64_t{weight.volume} * weight.inputs * pitch, [&](int64_t item) {
    const int line = item / pitch;
    const int group = item % pitch / weight.outputs;
    const int64_t place = line / weight.inputs * weight.offset_step + group * weight.group_step +
                          line % weight.inputs * weight.input_step +
                          item % pitch % weight.outputs * weight.output_step;
    packed[item] = group < weight.groups ? static_cast<const Bits*>(weight.data)[place] : 0;
  });
}

}  // namespace

int chunked_pitch(FloatType type, int channels) {
  const int lanes = kChunkBytes / size_of(type);
  return ceil_div(channels, lanes) * lanes;
}

GroupedRows in_whole_chunks(Context& context, FloatType type, const GroupedRows& rows) {
  GroupedRows padded = rows;
  padded.group_pitch = chunked_pitch(type, rows.channels);
  padded.gap = 0;
  if (padded.group_pitch == rows.group_pitch && chunked_pitch(type, rows.gap) == rows.gap &&
      reinterpret_cast<uintptr_t>(rows.data) % kChunkBytes == 0) {
    return rows;
  }
  with_bits(type, [&]<class Bits>(Bits) {
    const int chunks = padded.group_pitch * sizeof(Bits) / kChunkBytes;
    const int64_t items = int64_t{rows.count} * rows.groups * chunks;
    auto* copy = std::get<0>(context.scratch<Chunk<Bits>>(items));
    launch<pad_rows<Bits>>(context, "pad_rows", items, rows, chunks, copy);
    padded.data = copy;
  });
  return padded;
}

void* pack_tiles(Context& context, const GatherProduct& product, WeightTile tile,
                 const AllocateBytes& allocate) {
  constexpr int kThreads = 128;  // Every tile has a multiple of this many chunks.
  const Weight& weight = product.weight;
  const Packing packing{.columns = tile.columns,
                        .depth = tile.depth,
                        .layout = tile.layout,
                        .interleaved = tile.interleaved,
                        .column_tiles = ceil_div(weight.outputs, tile.columns),
                        .depth_steps = ceil_div(weight.inputs, tile.depth),
                        .for_tensor_cores = product.path != Path::fma};
  const int64_t counters = int64_t{weight.groups} * packing.column_tiles;
  const int64_t tiles = counters * weight.volume * packing.depth_steps;
  const int tile_bytes = tile.columns * tile.depth * size_of(product.type);
  auto* packed = static_cast<char*>(allocate(tiles * tile_bytes + counters * sizeof(unsigned)));
  // gather_product reads its table while this kernel runs. A multiprocessor cannot change its share
  // of shared memory while it holds a block, so this kernel asks for the share that the other
  // needs. It may itself start early only in a masked convolution, where the kernel before it
  // belongs to the same call, and is known not to write the weight.
  const Grid grid{.blocks = tiles,
                  .layers = tile_bytes / kChunkBytes / kThreads,
                  .threads = kThreads,
                  .prefers_shared_memory = true,
                  .overlaps = product.is_masked()};
  with_bits(product.type, [&]<class Bits>(Bits) {
    launch_blocks<pack_weight<Bits>>(context, "pack_weight", grid, weight, packing, packed);
  });
  return packed;
}

DirectWeight direct_weight(Context& context, FloatType type, const Weight& weight) {
  DirectWeight result{.data = weight.data,
                      .inputs = weight.inputs,
                      .outputs = weight.outputs,
                      .offset_step = weight.offset_step,
                      .input_step = 0};
  with_bits(type, [&]<class Bits>(Bits) {
    const bool is_ready = weight.is_channelwise() && weight.group_step == 1 &&
                          is_aligned<Bits>(weight.groups, {weight.data}) &&
                          is_aligned<Bits>(weight.offset_step, {});
    if (is_ready) {
      return;
    }
    const int pitch = chunked_pitch(type, weight.groups * weight.outputs);
    result.input_step = pitch;
    result.offset_step = int64_t{weight.inputs} * pitch;
    const int64_t items = weight.volume * result.offset_step;
    Bits* packed = std::get<0>(context.scratch<Bits>(items));
    launch<pack_direct_weight<Bits>>(context, "pack_direct_weight", items, weight, pitch, packed);
    result.data = packed;
  });
  return result;
}

}  // namespace voxops::cuda
