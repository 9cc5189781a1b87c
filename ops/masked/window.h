#pragma once

// Free of torch, so that device code can share it.

#include <cstdint>

namespace voxops {

/// How a dense convolution moves along one axis of an image.
struct WindowAxis {
  int size;  ///< of the input
  int kernel;
  int stride;
  int padding;
  int dilation;

  constexpr int64_t reach() const { return int64_t{dilation} * (kernel - 1) + 1; }
  constexpr int64_t padded() const { return size + 2 * int64_t{padding}; }
  constexpr int64_t outputs() const { return (padded() - reach()) / stride + 1; }

  /// The input that `output` reads at the kernel's `tap`, or -1 in the padding.
  constexpr int source(int output, int tap) const {
    const int64_t place = int64_t{output} * stride - padding + int64_t{tap} * dilation;
    return place >= 0 && place < size ? static_cast<int>(place) : -1;
  }
};

/// A dense convolution as a sparse one. Pixels are numbered by sample, row and column, and offsets
/// by row and column. There are at most kMaxRows pixels on either side.
struct Window {
  WindowAxis y;
  WindowAxis x;

  constexpr int volume() const { return y.kernel * x.kernel; }

  /// Calls body(offset, input pixel or -1) for an output pixel: its row of the neighbour table.
  template <class Body>
  constexpr void for_each_tap(int pixel, const Body& body) const {
    const auto width = static_cast<int>(x.outputs());
    const auto height = static_cast<int>(y.outputs());
    const int line = pixel / width;
    const int sample = line / height;
    for (int i = 0; i < y.kernel; ++i) {
      const int row = y.source(line - sample * height, i);
      for (int j = 0; j < x.kernel; ++j) {
        const int column = x.source(pixel - line * width, j);
        body(i * x.kernel + j,
             row < 0 || column < 0 ? -1 : (sample * y.size + row) * x.size + column);
      }
    }
  }
};

}  // namespace voxops
