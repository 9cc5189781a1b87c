// The tiles of gather_product, and the rules that choose one. A tile's rows are output rows, its
// columns are output channels, and its depth runs along the input channels.

#include "convolution/direct.h"
#include "convolution/fma.cuh"
#include "convolution/gather_product.cuh"
#include "convolution/mma.cuh"
#include "convolution/narrow.h"
#include "convolution/persistent_product.h"
#include "convolution/wgmma.cuh"

namespace voxops::cuda {
namespace {

constexpr WgmmaShape kWgmma64{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 128, .stages = 3, .blocks = 4}};
constexpr WgmmaShape kWgmma96{
    .tile = {.rows = 128, .columns = 96, .depth_bytes = 64, .stages = 4, .blocks = 3}};
constexpr WgmmaShape kWgmma128{
    .tile = {.rows = 128, .columns = 128, .depth_bytes = 128, .stages = 3, .blocks = 2}};
constexpr WgmmaShape kWgmma256{
    .tile = {.rows = 128, .columns = 256, .depth_bytes = 128, .stages = 4, .blocks = 1}, .lag = 1};

constexpr MmaShape kMma32{
    .tile = {.rows = 64, .columns = 32, .depth_bytes = 64, .stages = 3, .blocks = 8},
    .warps_down = 4,
    .warps_across = 1};
constexpr MmaShape kMma64{
    .tile = {.rows = 128, .columns = 64, .depth_bytes = 64, .stages = 4, .blocks = 3},
    .warps_down = 4,
    .warps_across = 1};
constexpr MmaShape kMma128{
    .tile = {.rows = 128, .columns = 128, .depth_bytes = 64, .stages = 4, .blocks = 2},
    .warps_down = 4,
    .warps_across = 2};

// Fma has tiles of few rows, since the fewer rows a tile has, the more offsets all of them lack.
constexpr FmaShape kFma32{
    .tile = {.rows = 32, .columns = 32, .depth_bytes = 64, .stages = 3, .blocks = 8},
    .thread_rows = 4,
    .thread_columns = 4};
constexpr FmaShape kFma64{
    .tile = {.rows = 32, .columns = 64, .depth_bytes = 64, .stages = 3, .blocks = 8},
    .thread_rows = 4,
    .thread_columns = 8};
constexpr FmaShape kFma128{
    .tile = {.rows = 32, .columns = 128, .depth_bytes = 64, .stages = 3, .blocks = 6},
    .thread_rows = 8,
    .thread_columns = 8};
constexpr FmaShape kFma256{
    .tile = {.rows = 16, .columns = 256, .depth_bytes = 64, .stages = 2, .blocks = 6},
    .thread_rows = 8,
    .thread_columns = 8};
constexpr FmaShape kFma256Deep{
    .tile = {.rows = 32, .columns = 256, .depth_bytes = 128, .stages = 2, .blocks = 3},
    .thread_rows = 8,
    .thread_columns = 8};
/// For float64, and for half precision without tensor cores.
constexpr FmaShape kFmaOtherTypes{
    .tile = {.rows = 32, .columns = 64, .depth_bytes = 64, .stages = 3, .blocks = 1},
    .thread_rows = 4,
    .thread_columns = 8};

template <class Math>
using Tiles = std::type_identity<Math>;

/// Whether there are enough rows to give every multiprocessor a tile of 128.
bool fills_device(const Context& context, const GatherProduct& product) {
  return product.likely_rows() > 128 * processor_count(context);
}

/// For what persistent_product does not take: masks, and outputs that do not move in packs.
template <class T, class Use>
void choose_wgmma(const Context& context, const GatherProduct& product, const Use& use) {
  switch (fills_device(context, product) ? best_width(product, {256, 128, 96, 64})
                                         : best_width(product, {128, 96, 64})) {
    case 64:
      return use(Tiles<Wgmma<T, Layout::by_result, kWgmma64>>{});
    case 96:
      return use(Tiles<Wgmma<T, Layout::by_result, kWgmma96>>{});
    case 128:
      return use(Tiles<Wgmma<T, Layout::by_result, kWgmma128>>{});
    default:
      return use(Tiles<Wgmma<T, Layout::by_result, kWgmma256>>{});
  }
}

template <class T, class Use>
void choose_mma(const GatherProduct& product, const Use& use) {
  switch (best_width(product, {128, 64, 32})) {
    case 32:
      return use(Tiles<Mma<T, Layout::by_result, kMma32>>{});
    case 64:
      return use(Tiles<Mma<T, Layout::by_result, kMma64>>{});
    default:
      return use(Tiles<Mma<T, Layout::by_result, kMma128>>{});
  }
}

template <class T, class Use>
void choose_fma(const Context& context, const GatherProduct& product, const Use& use) {
  if constexpr (!std::is_same_v<T, float>) {
    use(Tiles<Fma<T, Layout::by_result, kFmaOtherTypes>>{});
  } else {
    // With few rows, deep steps or narrow tiles keep more warps busy.
    const int width = best_width(product, {256, 128, 64, 32});
    // Turing, whose newest path is fma, has too little shared memory for kFma256Deep.
    const bool has_room = newest_path(context) != Path::fma;
    if (width == 256 && has_room && !fills_device(context, product)) {
      return use(Tiles<Fma<T, Layout::by_result, kFma256Deep>>{});
    }
    const int widest = count_tiles(product, 32, 64) < processor_count(context) ? 32 : 64;
    switch (fills_device(context, product) ? width : std::min(width, widest)) {
      case 32:
        return use(Tiles<Fma<T, Layout::by_result, kFma32>>{});
      case 64:
        return use(Tiles<Fma<T, Layout::by_result, kFma64>>{});
      case 128:
        return use(Tiles<Fma<T, Layout::by_result, kFma128>>{});
      default:
        return use(Tiles<Fma<T, Layout::by_result, kFma256>>{});
    }
  }
}

/// Calls use(tiles) with the Tiles for a product that no other kernel takes.
template <class Use>
void choose_tiles(const Context& context, const GatherProduct& product, const Use& use) {
  with_float(product.type, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      if (product.path == Path::wgmma) {
        return choose_wgmma<T>(context, product, use);
      }
      if (product.path == Path::mma) {
        return choose_mma<T>(product, use);
      }
    }
    choose_fma<T>(context, product, use);
  });
}

}  // namespace

void launch_gather_product(Context& context, GatherProduct product) {
  if (product.rows == 0) {
    return;
  }
  if (product.path == Path::direct) {
    return launch_direct_product(context, product);
  }
  product.features = in_whole_chunks(context, product.type, product.features);
  if (is_narrow(product)) {
    return launch_narrow_product(context, product);
  }
  if (suits_persistent(product)) {
    bool in_packs = false;
    with_float(product.type, [&]<class T>(T) {
      in_packs = moves_in_packs<T>(product.output, product.weight.outputs);
    });
    if (in_packs) {
      return launch_persistent_product(context, product);
    }
    product.counted.packed_weight = nullptr;  // It has the other kernel's layout.
  }
  choose_tiles(context, product,
               [&]<class Math>(Tiles<Math>) { launch_tiles<Math>(context, product); });
}

void pack_product_weight(Context& context, const GatherProduct& product,
                         const AllocateBytes& allocate) {
  if (is_narrow(product)) {
    pack_narrow_weight(context, product.weight, allocate);
  } else if (suits_persistent(product)) {
    pack_persistent_weight(context, product, allocate);
  } else if (product.path != Path::direct) {
    choose_tiles(context, product, [&]<class Math>(Tiles<Math>) {
      pack_tiles(context, product, kWeightTile<Math>, allocate);
    });
  }
}

}  // namespace voxops::cuda
