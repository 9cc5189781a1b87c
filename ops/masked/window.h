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
  /// The size of the output. reach() must not exceed padded().
  constexpr int64_t outputs() const {
    return static_cast<uint32_t>(padded() - reach()) / static_cast<uint32_t>(stride) + 1;
  }

  // Places are counted modulo 2^32, which the padded axis is shorter than.
  constexpr uint32_t start(uint32_t output) const { return output * stride - padding; }
  constexpr uint32_t step(uint32_t tap) const { return tap * dilation; }
  constexpr bool holds(uint32_t place) const { return place < static_cast<uint32_t>(size); }

  /// The input that `output` reads at the kernel's `tap`, or -1 in the padding.
  constexpr int source(uint32_t output, uint32_t tap) const {
    const uint32_t place = start(output) + step(tap);
    return holds(place) ? static_cast<int>(place) : -1;
  }
};

/// A dense convolution as a sparse one. Pixels are numbered by sample, row and column, and offsets
/// by row and column. There are at most kMaxRows pixels on either side.
struct Window {
  WindowAxis y;
  WindowAxis x;

  constexpr int volume() const { return y.kernel * x.kernel; }

  /// Where an output pixel's window begins. In the padding, `y` and `x` have wrapped around.
  struct Corner {
    int first;  ///< the first input pixel of its sample
    uint32_t y;
    uint32_t x;
  };
  /// The distance from a window's corner to one of its offsets.
  struct Tap {
    uint32_t y;
    uint32_t x;
  };

  constexpr Corner corner_of(int pixel) const {
    const auto width = static_cast<int>(x.outputs());
    const auto height = static_cast<int>(y.outputs());
    const int line = pixel / width;
    const int sample = line / height;
    return {.first = sample * y.size * x.size,
            .y = y.start(line - sample * height),
            .x = x.start(pixel - line * width)};
  }

  constexpr Tap tap_of(int offset) const {
    return {.y = y.step(offset / x.kernel), .x = x.step(offset % x.kernel)};
  }

  /// The input pixel, or -1 in the padding: an entry of the neighbour table.
  constexpr int source(Corner corner, Tap tap) const {
    const uint32_t row = corner.y + tap.y;
    const uint32_t column = corner.x + tap.x;
    return y.holds(row) && x.holds(column) ? corner.first + static_cast<int>(row * x.size + column)
                                           : -1;
  }

  /// Calls body(offset, source) for each offset.
  template <class Body>
  constexpr void for_each_tap(Corner corner, const Body& body) const {
    for (int i = 0; i < y.kernel; ++i) {
      for (int j = 0; j < x.kernel; ++j) {
        body(i * x.kernel + j, source(corner, {.y = y.step(i), .x = x.step(j)}));
      }
    }
  }
};

}  // namespace voxops
