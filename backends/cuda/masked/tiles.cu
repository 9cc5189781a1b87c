// Masked convolution as a gathered product over the active pixels.
#include "convolution/operands.h"
#include "masked/mask.cuh"
#include "masked/masked.h"
#include "support/flag_ranks.cuh"

namespace voxops::cuda {
namespace {

struct ActivePixels {
  int32_t* order;  ///< [output pixels]: the active ones, and then -1
  bool* is_read;   ///< for each input pixel; null for a channels-last image, which is not copied
};

/// Lists the active pixels, and marks the inputs that they read. The host never learns their
/// number.
VOXOPS_COOPERATIVE void find_active(const __grid_constant__ MaskedConvolution arguments,
                                    FlagRanks ranks, ActivePixels active) {
  let_next_kernel_overlap();
  for_each_item(active.is_read != nullptr ? arguments.input_pixels : 0,
                [&](int64_t pixel) { active.is_read[pixel] = false; });
  const int count = ranks.build(arguments.output_pixels,
                                [&](int pixel) { return is_active(arguments.mask, pixel); });
  WarpShare(arguments.output_pixels).for_each([&](int pixel) {
    if (pixel >= count) {
      active.order[pixel] = -1;
    }
    if (!ranks.flagged(pixel)) {
      return;
    }
    active.order[ranks.before(pixel)] = pixel;
    if (active.is_read != nullptr) {
      arguments.window.for_each_tap(arguments.window.corner_of(pixel), [&](int, int source) {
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
template <class Bits>
__global__ void planes_to_rows(const Bits* planes, int plane, const bool* is_read,
                               GroupedRows rows) {
  constexpr int kLanes = 16 / sizeof(Bits);
  using Values = Pack<Bits, kLanes>;
  __shared__ Values tile[kTilePixels][kTilePacks + 1];
  __shared__ bool is_wanted[kTilePixels];
  let_next_kernel_overlap();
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
  const int outputs = arguments.output_pixels;
  const auto [order, is_read, words, block_totals] =
      context.scratch<int32_t, bool, FlagRanks::Word, int>(
          outputs, arguments.input_pixels, FlagRanks::words_for(outputs), kMaxTeamBlocks);
  const ActivePixels active{.order = order, .is_read = arguments.channels_last ? nullptr : is_read};
  // Counting each pixel twice asks for twice the usual blocks, or about one thread for each pixel.
  launch_cooperative<find_active>(context, "find_active", 2 * int64_t{outputs}, arguments,
                                  FlagRanks{.words = words, .block_totals = block_totals}, active);
  return active;
}

GroupedRows input_rows(Context& context, const MaskedConvolution& arguments,
                       const ActivePixels& active) {
  const Weight& weight = arguments.weight;
  GroupedRows rows{.data = arguments.input,
                   .count = arguments.input_pixels,
                   .groups = weight.groups,
                   .channels = weight.inputs,
                   .group_pitch = weight.inputs};
  if (arguments.channels_last) {
    return rows;
  }
  rows.group_pitch = chunked_pitch(arguments.type, rows.channels);
  with_bits(arguments.type, [&]<class Bits>(Bits) {
    rows.data = std::get<0>(context.scratch<Bits>(rows.count * rows.pitch()));
    const int64_t tiles_across = ceil_div(rows.pitch(), kTilePacks * 16 / sizeof(Bits));
    launch_blocks<planes_to_rows<Bits>>(
        context, "planes_to_rows", {.blocks = ceil_div(rows.count, kTilePixels) * tiles_across},
        static_cast<const Bits*>(arguments.input),
        arguments.window.y.size * arguments.window.x.size, active.is_read, rows);
  });
  return rows;
}

}  // namespace

void launch_masked_tiles(Context& context, const MaskedConvolution& arguments) {
  const ActivePixels active = launch_find_active(context, arguments);
  launch_gather_product(context, {.type = arguments.type,
                                  .path = arguments.path,
                                  .features = input_rows(context, arguments, active),
                                  .weight = arguments.weight,
                                  .neighbors = Neighbors::from_window(arguments.window),
                                  .rows = arguments.output_pixels,
                                  .order = active.order,
                                  .output = arguments.output});
}

}  // namespace voxops::cuda
