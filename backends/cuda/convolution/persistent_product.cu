// The tiles of persistent_product, and the rules that choose one. No tile changes the order of a
// sum.

#include "convolution/persistent_product.cuh"

#include "convolution/persistent_product.h"
#include "convolution/wgmma.cuh"

namespace voxops::cuda {
namespace {

/// Rows, columns, bytes of depth, stages and blocks, as in TileShape, and then the lag.
template <class T, int kRows, int kColumns, int kDepthBytes, int kStages, int kBlocks, int kLag>
using Tiles = std::type_identity<
    Wgmma<T, Layout::by_result,
          WgmmaShape{.tile = {kRows, kColumns, kDepthBytes, kStages, kBlocks}, .lag = kLag}>>;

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
      return are_few(96, 4) ? use(Tiles<T, 64, 96, 192, 3, 2, 0>{})
                            : use(Tiles<T, 128, 96, 192, 2, 2, 0>{});
    }
    return are_few(96, 4) ? use(Tiles<T, 64, 96, 128, 5, 2, 1>{})
                          : use(Tiles<T, 128, 96, 128, 3, 2, 0>{});
  }
  if (tiles_per_processor(64) <= 1 && row_bytes % 256 == 0) {
    return use(Tiles<T, 64, 64, 256, 6, 1, 1>{});
  }
  if (tiles_per_processor(64) <= 1 || width == 64) {
    if (row_bytes <= 64) {
      return use(Tiles<T, 128, 64, 64, 8, 2, 1>{});
    }
    return are_few(64, 4) ? use(Tiles<T, 64, 64, 128, 4, 3, 0>{})
                          : use(Tiles<T, 128, 64, 128, 4, 2, 0>{});
  }
  if (are_few(128, width == 128 ? 4 : 2)) {
    return row_bytes % 256 == 0 ? use(Tiles<T, 64, 128, 256, 4, 1, 1>{})
                                : use(Tiles<T, 64, 128, 128, 4, 2, 1>{});
  }
  if (width == 128) {
    return use(Tiles<T, 128, 128, 128, 3, 2, 0>{});
  }
  return are_few(256, 2) ? use(Tiles<T, 64, 256, 128, 5, 1, 1>{})
                         : use(Tiles<T, 128, 256, 128, 4, 1, 1>{});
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
