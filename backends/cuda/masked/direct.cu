// Masked convolution on Path::direct. It reads the image where it lies, and needs no list.
#include "convolution/direct.cuh"
#include "masked/mask.cuh"
#include "masked/masked.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// For a channels-last image, whose pixels are rows. A thread computes one pack of one pixel.
template <class T, bool kInPacks>
__global__ void direct_in_rows(const __grid_constant__ MaskedConvolution arguments,
                               const __grid_constant__ DirectWeight weight) {
  using Sums = DirectSums<T, kInPacks>;
  const int packs = Sums::packs_of(arguments.output);
  const int pitch = arguments.weight.groups * weight.inputs;
  for_each_item(int64_t{arguments.output_pixels} * packs, [&](int64_t item) {
    const auto pixel = static_cast<int>(item / packs);
    Sums sums(weight, arguments.output, item - int64_t{pixel} * packs);
    if (is_active(arguments.mask, pixel)) {
      const Window::Corner corner = arguments.window.corner_of(pixel);
      for (int input = 0; input < (kInPacks ? 1 : weight.inputs); ++input) {
        const T* image = static_cast<const T*>(arguments.input) + input;
        arguments.window.for_each_tap(corner, [&](int offset, int source) {
          if (source >= 0) {
            sums.add(offset, input, sums.load(image + int64_t{source} * pitch));
          }
        });
      }
      sums.add_bias();
    }
    sums.store(pixel);
  });
}

/// In an NCHW image, whose channels are planes, a thread computes a *run*: pixels that lie below
/// one another, and share each weight. It does so for a *slab* of a few channels, which share the
/// mask.
constexpr int kRunPixels = 8;
constexpr int kRunChannels = 4;

/// One channel's part in a run: a plane of the input, and its factor at each offset.
template <class T>
struct PlaneTerm {
  const Window& window;
  const T* plane;
  const T* factors;
  int64_t offset_step;

  __device__ Real<T> at(uint32_t line, uint32_t across) const {
    const bool inside = window.y.holds(line) && window.x.holds(across);
    return inside ? plane[line * window.x.size + across] : T{};
  }

  __device__ void add(Window::Corner corner, Real<T> (&sums)[kRunPixels]) const {
    const auto [y, x] = window;
    for (int i = 0; i < y.kernel; ++i) {
      for (int j = 0; j < x.kernel; ++j) {
        const Real<T> factor = factors[(i * x.kernel + j) * offset_step];
#pragma unroll
        for (uint32_t pixel = 0; pixel < kRunPixels; ++pixel) {
          sums[pixel] += at(corner.y + pixel * y.stride + y.step(i), corner.x + x.step(j)) * factor;
        }
      }
    }
  }

  /// add() for a window that is_usual(). Up to three pixels of a run then read the same input,
  /// which is loaded once.
  __device__ void add_3x3(Window::Corner corner, Real<T> (&sums)[kRunPixels]) const {
    Real<T> values[kRunPixels + 2][3];
#pragma unroll
    for (int i = 0; i < (kRunPixels + 2) * 3; ++i) {
      values[i / 3][i % 3] = at(corner.y + i / 3, corner.x + i % 3);
    }
#pragma unroll
    for (int offset = 0; offset < 9; ++offset) {
      const Real<T> factor = factors[offset * offset_step];
#pragma unroll
      for (int pixel = 0; pixel < kRunPixels; ++pixel) {
        sums[pixel] += values[pixel + offset / 3][offset % 3] * factor;
      }
    }
  }
};

constexpr bool is_usual(const WindowAxis& axis) {
  return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
}

/// The runs of one channel of one sample.
constexpr int runs_in_plane(const Window& window) {
  return ceil_div(window.y.outputs(), kRunPixels) * window.x.outputs();
}

template <class T, bool kUsual>
__global__ void direct_in_planes(const __grid_constant__ MaskedConvolution arguments,
                                 int64_t items) {
  const Window& window = arguments.window;
  const Weight& weight = arguments.weight;
  const Output& output = arguments.output;
  const int width = window.x.outputs();
  const int runs = runs_in_plane(window);
  const int slabs = ceil_div(output.channels, kRunChannels);
  const int64_t input_plane = window.y.size * window.x.size;
  for_each_item(items, [&](int64_t item) {
    const int64_t slab = item / runs;
    const int64_t sample = slab / slabs;
    const int run = item - slab * runs;
    const int row = run / width * kRunPixels;
    const int column = run % width;
    const int count = min(kRunPixels, static_cast<int>(window.y.outputs()) - row);
    const Window::Corner corner{.first = 0, .y = window.y.start(row), .x = window.x.start(column)};
    unsigned active = 0;
#pragma unroll 1
    for (int pixel = 0; pixel < count; ++pixel) {
      active |= is_active(arguments.mask, sample * output.plane + (row + pixel) * width + column)
                << pixel;
    }
    const int first = (slab - sample * slabs) * kRunChannels;
    for (int channel = first; channel < min(first + kRunChannels, output.channels); ++channel) {
      const int group = channel / weight.outputs;
      const T* planes = static_cast<const T*>(arguments.input) +
                        (sample * weight.groups + group) * weight.inputs * input_plane;
      const T* factors = static_cast<const T*>(weight.data) + group * weight.group_step +
                         (channel - group * weight.outputs) * weight.output_step;
      Real<T> sums[kRunPixels] = {};
      for (int input = 0; active != 0 && input < weight.inputs; ++input) {
        const PlaneTerm<T> term{.window = window,
                                .plane = in_registers(planes + input * input_plane),
                                .factors = factors + input * weight.input_step,
                                .offset_step = weight.offset_step};
        if constexpr (kUsual) {
          term.add_3x3(corner, sums);
        } else {
          term.add(corner, sums);
        }
      }
      const T* bias = static_cast<const T*>(output.bias);
      const Real<T> shift = bias != nullptr ? Real<T>(bias[channel]) : 0;
      T* results =
          in_registers(static_cast<T*>(output.data) +
                       (sample * output.channels + channel) * output.plane + row * width + column);
#pragma unroll
      for (int pixel = 0; pixel < kRunPixels; ++pixel) {
        if (pixel < count) {
          results[pixel * width] = (active >> pixel & 1) != 0 ? sums[pixel] + shift : 0;
        }
      }
    }
  });
}

}  // namespace

void launch_masked_direct(Context& context, const MaskedConvolution& arguments) {
  const Output& output = arguments.output;
  if (!arguments.channels_last) {
    const int64_t items = int64_t{arguments.output_pixels / output.plane} *
                          ceil_div(output.channels, kRunChannels) * runs_in_plane(arguments.window);
    return with_float(arguments.type, [&]<class T>(T) {
      if (is_usual(arguments.window.y) && is_usual(arguments.window.x)) {
        launch<direct_in_planes<T, true>>(context, "direct_in_planes", items, arguments, items);
      } else {
        launch<direct_in_planes<T, false>>(context, "direct_in_planes", items, arguments, items);
      }
    });
  }
  const DirectWeight weight = direct_weight(context, arguments.type, arguments.weight);
  with_direct_sums(arguments.type, arguments.weight, arguments.input, output,
                   [&]<class T, bool kInPacks>(T, std::bool_constant<kInPacks>) {
                     const int64_t packs = DirectSums<T, kInPacks>::packs_of(output);
                     launch<direct_in_rows<T, kInPacks>>(context, "direct_in_rows",
                                                         arguments.output_pixels * packs, arguments,
                                                         weight);
                   });
}

}  // namespace voxops::cuda
