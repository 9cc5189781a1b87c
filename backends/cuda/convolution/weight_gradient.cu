// The tiles of weight_gradient, and the rules that choose one. A tile's rows are input channels,
// its columns are output channels, and its depth runs along the pairs.

#include "convolution/weight_gradient.cuh"

#include "convolution/direct.h"
#include "convolution/fma.cuh"
#include "convolution/mma.cuh"
#include "convolution/operands.h"
#include "convolution/wgmma.cuh"

namespace voxops::cuda {
namespace {

constexpr WgmmaShape kWgmma64{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 256, .stages = 3, .blocks = 2}};
constexpr WgmmaShape kWgmma128{
    .tile = {.rows = 128, .columns = 128, .depth_bytes = 128, .stages = 3, .blocks = 2}};
constexpr WgmmaShape kWgmma256{
    .tile = {.rows = 128, .columns = 256, .depth_bytes = 128, .stages = 4, .blocks = 1}, .lag = 1};

constexpr MmaShape kMma32{
    .tile = {.rows = 32, .columns = 32, .depth_bytes = 256, .stages = 3, .blocks = 4},
    .warps_down = 2,
    .warps_across = 2};
constexpr MmaShape kMma64{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 128, .stages = 3, .blocks = 3},
    .warps_down = 2,
    .warps_across = 2};
constexpr MmaShape kMma128Half{
    .tile = {.rows = 128, .columns = 128, .depth_bytes = 64, .stages = 3, .blocks = 2},
    .warps_down = 4,
    .warps_across = 2};
constexpr MmaShape kMma128Tf32{
    .tile = {.rows = 128, .columns = 128, .depth_bytes = 128, .stages = 3, .blocks = 1},
    .warps_down = 4,
    .warps_across = 2};

constexpr FmaShape kFma32{
    .tile = {.rows = 32, .columns = 32, .depth_bytes = 128, .stages = 3, .blocks = 8},
    .thread_rows = 4,
    .thread_columns = 4};
constexpr FmaShape kFma64{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 64, .stages = 3, .blocks = 6},
    .thread_rows = 8,
    .thread_columns = 8};
constexpr FmaShape kFma64Half{
    .tile = {.rows = 64, .columns = 64, .depth_bytes = 32, .stages = 3, .blocks = 4},
    .thread_rows = 8,
    .thread_columns = 8};

/// The width that a tile should cover. Padding the narrower operand with zeros costs less than
/// gathering it once more for a second tile, so the wider operand decides.
int width_of(const WeightGradient& gradient) {
  return std::max(gradient.features.channels, gradient.grad.channels);
}

template <class T>
void launch_wgmma(Context& context, const WeightGradient& gradient) {
  // Tiles of 256 columns are used only where they pad no more than tiles of 128 would.
  const bool fills_wide_tiles = ceil_div(gradient.grad.channels, 128) % 2 == 0;
  if (width_of(gradient) <= 64) {
    launch_tiles<Wgmma<T, Layout::by_depth, kWgmma64>>(context, gradient);
  } else if (!fills_wide_tiles) {
    launch_tiles<Wgmma<T, Layout::by_depth, kWgmma128>>(context, gradient);
  } else {
    launch_tiles<Wgmma<T, Layout::by_depth, kWgmma256>>(context, gradient);
  }
}

template <class T>
void launch_mma(Context& context, const WeightGradient& gradient) {
  if (width_of(gradient) <= 32) {
    launch_tiles<Mma<T, Layout::by_depth, kMma32>>(context, gradient);
  } else if (width_of(gradient) <= 64) {
    launch_tiles<Mma<T, Layout::by_depth, kMma64>>(context, gradient);
  } else if constexpr (sizeof(T) == 2) {
    launch_tiles<Mma<T, Layout::by_depth, kMma128Half>>(context, gradient);
  } else {
    launch_tiles<Mma<T, Layout::by_depth, kMma128Tf32>>(context, gradient);
  }
}

template <class T>
void launch_fma(Context& context, const WeightGradient& gradient) {
  if constexpr (sizeof(T) == 2) {
    launch_tiles<Fma<T, Layout::by_depth, kFma64Half>>(context, gradient);
  } else if constexpr (sizeof(T) == 8) {
    launch_tiles<Fma<T, Layout::by_depth, kFma32>>(context, gradient);
  } else if (width_of(gradient) <= 32) {
    launch_tiles<Fma<T, Layout::by_depth, kFma32>>(context, gradient);
  } else {
    launch_tiles<Fma<T, Layout::by_depth, kFma64>>(context, gradient);
  }
}

}  // namespace

void launch_weight_gradient(Context& context, WeightGradient gradient) {
  if (gradient.path == Path::direct) {
    return launch_direct_weight_gradient(context, gradient);
  }
  gradient.features = in_whole_chunks(context, gradient.type, gradient.features);
  gradient.grad = in_whole_chunks(context, gradient.type, gradient.grad);
  with_float(gradient.type, [&]<class T>(T) {
    // Both tiles lie by depth, which wgmma reads only in half precision. TF32 goes on to mma.
    if constexpr (sizeof(T) == 2) {
      if (gradient.path == Path::wgmma) {
        return launch_wgmma<T>(context, gradient);
      }
    }
    if constexpr (sizeof(T) <= 4) {
      if (gradient.path != Path::fma) {
        return launch_mma<T>(context, gradient);
      }
    }
    launch_fma<T>(context, gradient);
  });
}

}  // namespace voxops::cuda
