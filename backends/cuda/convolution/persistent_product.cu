// The tiles of persistent_product, and the rules that choose one. No tile changes the order of a
// sum.

#include "convolution/persistent_product.cuh"

#include "convolution/persistent_product.h"
#include "convolution/wgmma.cuh"

namespace voxops::cuda {
namespace {

// A tile is named for its height and its columns.
constexpr WgmmaShape kShort64{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 128, .stages = 4, .blocks = 3}};
constexpr WgmmaShape kShort64Deep{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 256, .stages = 6, .blocks = 1}, .lag = 1};
constexpr WgmmaShape kTall64Shallow{
    .tile = {.rows = 128, .columns = 64, .depth_bytes = 64, .stages = 8, .blocks = 2}, .lag = 1};
constexpr WgmmaShape kTall64{
    .tile = {.rows = 128, .columns = 64, .depth_bytes = 128, .stages = 4, .blocks = 2}};
constexpr WgmmaShape kShort96{
    .tile = {.rows = 64, .columns = 96, .depth_bytes = 128, .stages = 5, .blocks = 2}, .lag = 1};
constexpr WgmmaShape kShort96Deep{
    .tile = {.rows = 64, .columns = 96, .depth_bytes = 192, .stages = 3, .blocks = 2}};
constexpr WgmmaShape kTall96{
    .tile = {.rows = 128, .columns = 96, .depth_bytes = 128, .stages = 3, .blocks = 2}};
constexpr WgmmaShape kTall96Deep{
    .tile = {.rows = 128, .columns = 96, .depth_bytes = 192, .stages = 2, .blocks = 2}};
constexpr WgmmaShape kShort128{
    .tile = {.rows = 64, .columns = 128, .depth_bytes = 128, .stages = 4, .blocks = 2}, .lag = 1};
constexpr WgmmaShape kShort128Deep{
    .tile = {.rows = 64, .columns = 128, .depth_bytes = 256, .stages = 4, .blocks = 1}, .lag = 1};
constexpr WgmmaShape kTall128{
    .tile = {.rows = 128, .columns = 128, .depth_bytes = 128, .stages = 3, .blocks = 2}};
constexpr WgmmaShape kShort256{
    .tile = {.rows = 64, .columns = 256, .depth_bytes = 128, .stages = 5, .blocks = 1}, .lag = 1};
constexpr WgmmaShape kTall256{
    .tile = {.rows = 128, .columns = 256, .depth_bytes = 128, .stages = 4, .blocks = 1}, .lag = 1};

template <class T, WgmmaShape kShape>
using Tiles = std::type_identity<Wgmma<T, Layout::by_result, kShape>>;

/// Calls use(tiles). With many rows, the largest tile reads the weight least often. With few, a
/// product takes as long as the steps of its slowest tile. Small tiles then spread the work over
/// all multiprocessors, and deep ones need fewer steps.
template <class T, class Use>
void choose_persistent_tiles(const Context& context, const GatherProduct& product, const Use& use) {
  const auto tiles_per_processor = [&](int columns) {
    return static_cast<double>(count_tiles(product, 64, columns)) / processor_count(context);
  };
  // A small kernel has no tiles that are much longer than the others.
  const auto are_few = [&](int columns, int most) {
    return tiles_per_processor(columns) <= (product.weight.volume > 8 ? most : most / 2);
  };
  const int64_t row_bytes = product.weight.inputs * sizeof(T);
  const int width = best_width(product, {256, 128, 96, 64});

  if (width == 96) {
    if (row_bytes % 192 == 0) {
      return are_few(96, 4) ? use(Tiles<T, kShort96Deep>{}) : use(Tiles<T, kTall96Deep>{});
    }
    return are_few(96, 4) ? use(Tiles<T, kShort96>{}) : use(Tiles<T, kTall96>{});
  }
  if (tiles_per_processor(64) <= 1 && row_bytes % 256 == 0) {
    return use(Tiles<T, kShort64Deep>{});
  }
  if (tiles_per_processor(64) <= 1 || width == 64) {
    if (row_bytes <= 64) {
      return use(Tiles<T, kTall64Shallow>{});
    }
    return are_few(64, 4) ? use(Tiles<T, kShort64>{}) : use(Tiles<T, kTall64>{});
  }
  if (are_few(128, width == 128 ? 4 : 2)) {
    return row_bytes % 256 == 0 ? use(Tiles<T, kShort128Deep>{}) : use(Tiles<T, kShort128>{});
  }
  if (width == 128) {
    return use(Tiles<T, kTall128>{});
  }
  return are_few(256, 2) ? use(Tiles<T, kShort256>{}) : use(Tiles<T, kTall256>{});
}

template <class Use>
void with_persistent_tiles(const Context& context, const GatherProduct& product, const Use& use) {
  with_float(product.type, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      choose_persistent_tiles<T>(context, product, use);
    }
  });
}

}  // namespace

bool suits_persistent(const GatherProduct& product) {
  return product.path == Path::wgmma && !product.is_masked() &&
         chunked_pitch(product.type, product.weight.outputs) == product.weight.outputs;
}

void launch_persistent_product(Context& context, const GatherProduct& product) {
  with_persistent_tiles(context, product, [&]<class Math>(std::type_identity<Math>) {
    launch_persistent<Math>(context, product);
  });
}

void pack_persistent_weight(Context& context, const GatherProduct& product,
                            const AllocateBytes& allocate) {
  with_persistent_tiles(context, product, [&]<class Math>(std::type_identity<Math>) {
    pack_tiles(context, product, kInterleavedTile<Math>, allocate);
  });
}

}  // namespace voxops::cuda
