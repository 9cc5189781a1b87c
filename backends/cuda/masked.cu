#include "convolution/operands.h"
#include "masked.h"
#include "support/dtypes.cuh"
#include "support/flag_ranks.cuh"

namespace voxops::cuda {
namespace {

struct ActivePixels {
  int outputs;
  int inputs;
  int32_t* order;  ///< [outputs]: as in GatherProduct
  int32_t* table;  ///< [outputs, volume], written for the active pixels alone
  bool* is_read;   ///< [inputs]
};

/// Their number stays on the device.
template <class Mask>
VOXOPS_COOPERATIVE void find_active(const Mask* mask, Window window, FlagRanks ranks,
                                    ActivePixels active) {
  for_each_item(active.inputs, [&](int64_t pixel) { active.is_read[pixel] = false; });
  const int count =
      ranks.build(active.outputs, [&](int pixel) { return Real<Mask>(mask[pixel]) > 0; });
  WarpShare(active.outputs).for_each([&](int pixel) {
    if (pixel >= count) {
      active.order[pixel] = -1;
    }
    if (ranks.flagged(pixel)) {
      active.order[ranks.before(pixel)] = pixel;
      int32_t* entries = active.table + int64_t{pixel} * window.volume();
      window.for_each_tap(pixel, [&](int tap, int source) {
        entries[tap] = source;
        if (source >= 0) {
          active.is_read[source] = true;
        }
      });
    }
  });
}

constexpr int kTilePixels = 64;
constexpr int kTilePacks = 16;

/// Copies the pixels that will be read from planes to rows, a tile at a time.
template <class Bits, int kLanes>
__global__ void planes_to_rows(const Bits* planes, int plane, const bool* is_read,
                               GroupedRows rows) {
  using Values = Pack<Bits, kLanes>;
  __shared__ Values tile[kTilePixels][kTilePacks + 1];
  __shared__ bool is_wanted[kTilePixels];
  const int packs = rows.pitch() / kLanes;
  const int tiles_across = ceil_div(packs, kTilePacks);
  const int first_pixel = blockIdx.x / tiles_across * kTilePixels;
  const int first_pack = blockIdx.x % tiles_across * kTilePacks;

  const int mine = threadIdx.x % kTilePixels;
  const int pixel = first_pixel + mine;
  const bool wanted = pixel < rows.count && is_read[pixel];
  if (threadIdx.x < kTilePixels) {
    is_wanted[mine] = wanted;
  }
  const Bits* source =
      planes + int64_t{pixel / plane} * plane * rows.groups * rows.channels + pixel % plane;
#pragma unroll
  for (int done = 0; wanted && done < kTilePacks; done += kBlockThreads / kTilePixels) {
    const int pack = done + threadIdx.x / kTilePixels;
    const int group = (first_pack + pack) * kLanes / rows.group_pitch;
    const int channel = (first_pack + pack) * kLanes - group * rows.group_pitch;
    tile[mine][pack] =
        gather_pack<Values>(source + int64_t{group * rows.channels + channel} * plane, plane,
                            group < rows.groups ? rows.channels - channel : 0);
  }
  __syncthreads();
  auto* destination = static_cast<Values*>(const_cast<void*>(rows.data)) + first_pack;
#pragma unroll
  for (int done = 0; done < kTilePixels; done += kBlockThreads / kTilePacks) {
    const int row = done + threadIdx.x / kTilePacks;
    if (const int pack = threadIdx.x % kTilePacks; is_wanted[row] && first_pack + pack < packs) {
      destination[int64_t{first_pixel + row} * packs + pack] = tile[row][pack];
    }
  }
}

ActivePixels launch_find_active(Context& context, const MaskedConvolution& arguments) {
  const auto [y, x] = arguments.window;
  const int outputs = arguments.samples * y.outputs() * x.outputs();
  const int inputs = arguments.samples * y.size * x.size;
  const auto [order, table, is_read, words, block_totals] =
      context.scratch<int32_t, int32_t, bool, FlagRanks::Word, int>(
          outputs, int64_t{outputs} * arguments.window.volume(), inputs,
          FlagRanks::words_for(outputs), kMaxTeamBlocks);
  const ActivePixels active{outputs, inputs, order, table, is_read};
  const FlagRanks ranks{words, block_totals};
  const auto find = [&]<class Mask>(Mask) {
    launch_cooperative<find_active<Mask>>(context, "find_active", 2 * int64_t{outputs},
                                          static_cast<const Mask*>(arguments.mask),
                                          arguments.window, ranks, active);
  };
  if (arguments.mask_type) {
    with_float(*arguments.mask_type, find);
  } else {
    find(uint8_t{});
  }
  return active;
}

GroupedRows input_rows(Context& context, const MaskedConvolution& arguments,
                       const ActivePixels& active) {
  const Weight& weight = arguments.weight;
  GroupedRows rows{arguments.input, active.inputs, weight.groups, weight.inputs, weight.inputs};
  if (arguments.channels_last) {
    return rows;
  }
  // Tiles want each group in whole chunks. For the direct path, all are copied as one.
  GroupedRows copy{nullptr, rows.count, 1, weight.groups * weight.inputs,
                   weight.groups * weight.inputs};
  if (arguments.path != Path::direct) {
    rows.group_pitch = chunked_pitch(arguments.type, rows.channels);
    copy = rows;
  }
  with_bits(arguments.type, [&]<class Bits>(Bits) {
    rows.data = copy.data = std::get<0>(context.scratch<Bits>(rows.count * rows.pitch()));
    with_lanes<Bits>(copy.group_pitch, {}, [&]<int kLanes>(std::integral_constant<int, kLanes>) {
      const int64_t tiles_across = ceil_div(copy.pitch(), kTilePacks * kLanes);
      launch_blocks<planes_to_rows<Bits, kLanes>>(
          context, "planes_to_rows", {.blocks = ceil_div(rows.count, kTilePixels) * tiles_across},
          static_cast<const Bits*>(arguments.input), rows.count / arguments.samples, active.is_read,
          copy);
    });
  });
  return rows;
}

}  // namespace

void launch_masked_convolution(Context& context, const MaskedConvolution& arguments) {
  const int plane = arguments.window.y.outputs() * arguments.window.x.outputs();
  const int channels = arguments.weight.groups * arguments.weight.outputs;
  const ActivePixels active = launch_find_active(context, arguments);
  launch_gather_product(context, {.type = arguments.type,
                                  .path = arguments.path,
                                  .features = input_rows(context, arguments, active),
                                  .weight = arguments.weight,
                                  .table = active.table,
                                  .rows = active.outputs,
                                  .order = active.order,
                                  .lists_only_some = true,
                                  .likely_rows = active.outputs / 4,
                                  .output = {.data = arguments.output,
                                             .channels = channels,
                                             .plane = arguments.channels_last ? 1 : plane,
                                             .bias = arguments.bias,
                                             .residual = nullptr,
                                             .relu = false}});
}

}  // namespace voxops::cuda
