// What the two kernels that multiply tiles share on the host.
#pragma once

#include "convolution/operands.h"
#include "convolution/output.cuh"

namespace voxops::cuda {

/// A product, with what follows from the choice of its tile.
struct TiledProduct : GatherProduct {
  const char* packed_weight;
  unsigned* claims;    ///< see pack_tiles()
  int column_tiles;    ///< in a group
  int depth_steps;     ///< for each offset
  uint32_t row_bytes;  ///< of the features
  bool in_packs;       ///< see moves_in_packs()

  /// The tiles that cover one row of the output.
  constexpr int weight_tiles() const { return column_tiles * weight.groups; }
};

/// The one of `widths` that covers the outputs at the least cost. Each tile gathers its rows anew,
/// which costs about as much as 32 more columns.
inline int best_width(const GatherProduct& product, std::initializer_list<int> widths) {
  const auto cost = [&](int width) {
    return ceil_div(product.weight.outputs, width) * (width + 32);
  };
  return std::min(widths, [&](int a, int b) { return cost(a) < cost(b); });
}

/// How many tiles of this size a product is likely to have.
inline int64_t count_tiles(const GatherProduct& product, int rows, int columns) {
  return int64_t{ceil_div(product.likely_rows(), rows)} * product.weight.groups *
         ceil_div(product.weight.outputs, columns);
}

/// Packs the weight as `tile` says, unless the product brings a packed one.
template <class Math>
TiledProduct tiled_product(Context& context, const GatherProduct& product, WeightTile tile) {
  const Weight& weight = product.weight;
  void* packed = product.counted.packed_weight;
  if (packed == nullptr) {
    packed = pack_tiles(context, product, tile, from_scratch(context));
  }
  TiledProduct tiled{product};
  tiled.column_tiles = ceil_div(weight.outputs, Math::kColumns);
  tiled.depth_steps = ceil_div(weight.inputs, Math::kDepth);
  const int64_t tiles = int64_t{tiled.weight_tiles()} * weight.volume * tiled.depth_steps;
  tiled.packed_weight = static_cast<const char*>(packed);
  tiled.claims =
      reinterpret_cast<unsigned*>(static_cast<char*>(packed) + tiles * Math::Right::kBytes);
  tiled.row_bytes = static_cast<uint32_t>(product.features.pitch() * size_of(product.type));
  tiled.in_packs = moves_in_packs<typename Math::Element>(product.output, weight.outputs);
  return tiled;
}

}  // namespace voxops::cuda
