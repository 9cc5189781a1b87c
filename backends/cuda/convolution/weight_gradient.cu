// The table of tiles for weight_gradient.

#include "convolution/weight_gradient.cuh"

#include "convolution/direct.h"
#include "convolution/fma.cuh"
#include "convolution/mma.cuh"
#include "convolution/operands.h"
#include "convolution/wgmma.cuh"

namespace voxops::cuda {
namespace {

template <class T, int kRows, int kColumns, int kDepth, int kStages, int kBlocks>
using Shape = Tiling<T, kRows, kColumns, kDepth, kStages, kBlocks, Layout::by_depth>;

template <class T, int kRows, int kColumns, int kDepth, int kStages, int kBlocks>
using FmaShape = FmaTiling<T, kRows, kColumns, kDepth, kStages, kBlocks, Layout::by_depth>;

/// Zeros in a tile cost less than gathering twice, so the wider side decides.
int width_of(const WeightGradient& gradient) {
  return std::max(gradient.features.channels, gradient.grad.channels);
}

template <class T>
void launch_wgmma(Context& context, const WeightGradient& gradient) {
  if (width_of(gradient) <= 64) {
    launch_tiles<Wgmma<Shape<T, 64, 64, 64, 3, 4>, 0>>(context, gradient);
  } else if (ceil_div(gradient.grad.channels, 128) % 2 != 0) {
    launch_tiles<Wgmma<Shape<T, 128, 128, 64, 3, 2>, 0>>(context, gradient);
  } else {
    launch_tiles<Wgmma<Shape<T, 128, 256, 64, 4, 1>, 1>>(context, gradient);
  }
}

template <class T>
void launch_mma(Context& context, const WeightGradient& gradient) {
  constexpr int kDepth = 64 / sizeof(T);
  if (width_of(gradient) <= 32) {
    launch_tiles<Mma<Shape<T, 32, 32, 2 * kDepth, 4, 6>, 2, 2>>(context, gradient);
  } else if (width_of(gradient) <= 64) {
    launch_tiles<Mma<Shape<T, 64, 64, 2 * kDepth, 3, 3>, 2, 2>>(context, gradient);
  } else {
    launch_tiles<Mma<Shape<T, 128, 128, 32, 3, 4 / sizeof(T)>, 4, 2>>(context, gradient);
  }
}

template <class T>
void launch_fma(Context& context, const WeightGradient& gradient) {
  if constexpr (sizeof(T) == 2) {
    launch_tiles<Fma<FmaShape<T, 64, 64, 16, 3, 4>, 8, 8>>(context, gradient);
  } else if constexpr (sizeof(T) == 8) {
    launch_tiles<Fma<FmaShape<T, 32, 32, 16, 3, 8>, 4, 4>>(context, gradient);
  } else if (width_of(gradient) <= 32) {
    launch_tiles<Fma<FmaShape<T, 32, 32, 32, 3, 8>, 4, 4>>(context, gradient);
  } else {
    launch_tiles<Fma<FmaShape<T, 64, 64, 16, 3, 6>, 8, 8>>(context, gradient);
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
    if constexpr (sizeof(T) == 2) {  // wgmma cannot transpose TF32.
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
