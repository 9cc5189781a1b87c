// The table of tiles for gather_product.

#include "convolution/direct.h"
#include "convolution/fma.cuh"
#include "convolution/gather_product.cuh"
#include "convolution/mma.cuh"
#include "convolution/wgmma.cuh"

namespace voxops::cuda {
namespace {

template <class T, int kRows, int kColumns, int kDepthBytes, int kStages, int kBlocks>
using Shape =
    Tiling<T, kRows, kColumns, kDepthBytes / sizeof(T), kStages, kBlocks, Layout::by_result>;

template <class T, int kRows, int kColumns, int kStages, int kBlocks, int kDepthBytes = 64>
using FmaShape =
    FmaTiling<T, kRows, kColumns, kDepthBytes / sizeof(T), kStages, kBlocks, Layout::by_result>;

/// The one of `widths` that covers the outputs at the least cost. Each tile gathers its rows anew,
/// which costs about as much as 32 more columns.
int best_width(const GatherProduct& product, std::initializer_list<int> widths) {
  const auto cost = [&](int width) {
    return ceil_div(product.weight.outputs, width) * (width + 32);
  };
  return std::min(widths, [&](int a, int b) { return cost(a) < cost(b); });
}

bool fills_device(const Context& context, const GatherProduct& product) {
  return product.likely_rows() > 128 * processor_count(context);
}

template <class T>
void launch_wgmma(Context& context, const GatherProduct& product) {
  switch (fills_device(context, product) ? best_width(product, {256, 128, 96, 64})
                                         : best_width(product, {128, 96, 64})) {
    case 64:
      return launch_tiles<Wgmma<Shape<T, 64, 64, 128, 3, 4>, 0>>(context, product);
    case 96:
      return launch_tiles<Wgmma<Shape<T, 128, 96, 64, 4, 3>, 0>>(context, product);
    case 128:
      return launch_tiles<Wgmma<Shape<T, 128, 128, 128, 3, 2>, 0>>(context, product);
    default:
      return launch_tiles<Wgmma<Shape<T, 128, 256, 128, 4, 1>, 1>>(context, product);
  }
}

template <class T>
void launch_mma(Context& context, const GatherProduct& product) {
  switch (best_width(product, {128, 64, 32})) {
    case 32:
      return launch_tiles<Mma<Shape<T, 64, 32, 64, 3, 8>, 4, 1>>(context, product);
    case 64:
      return launch_tiles<Mma<Shape<T, 128, 64, 64, 4, 3>, 4, 1>>(context, product);
    default:
      return launch_tiles<Mma<Shape<T, 128, 128, 64, 4, 2>, 4, 2>>(context, product);
  }
}

template <class T>
void launch_fma(Context& context, const GatherProduct& product) {
  if constexpr (!std::is_same_v<T, float>) {
    launch_tiles<Fma<FmaShape<T, 32, 64, 3, 1>, 4, 8>>(context, product);
  } else {
    // Low tiles skip the most. With few rows, deep steps or narrow tiles keep more warps busy.
    const int width = best_width(product, {256, 128, 64, 32});
    const bool has_room = newest_path(context) != Path::fma;  // Turing lacks the shared memory.
    if (width == 256 && has_room && !fills_device(context, product)) {
      return launch_tiles<Fma<FmaShape<T, 32, 256, 2, 3, 128>, 8, 8>>(context, product);
    }
    const int64_t tiles = int64_t{ceil_div(product.likely_rows(), 32)} * product.weight.groups *
                          ceil_div(product.weight.outputs, 64);
    const int widest = tiles < processor_count(context) ? 32 : 64;
    switch (fills_device(context, product) ? width : std::min(width, widest)) {
      case 32:
        return launch_tiles<Fma<FmaShape<T, 32, 32, 3, 8>, 4, 4>>(context, product);
      case 64:
        return launch_tiles<Fma<FmaShape<T, 32, 64, 3, 8>, 4, 8>>(context, product);
      case 128:
        return launch_tiles<Fma<FmaShape<T, 32, 128, 3, 6>, 8, 8>>(context, product);
      default:
        return launch_tiles<Fma<FmaShape<T, 16, 256, 2, 6>, 8, 8>>(context, product);
    }
  }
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
  with_float(product.type, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      if (product.path != Path::fma) {
        return (product.path == Path::wgmma ? launch_wgmma<T> : launch_mma<T>)(context, product);
      }
    }
    launch_fma<T>(context, product);
  });
}

}  // namespace voxops::cuda
