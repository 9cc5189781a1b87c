#pragma once

// Free of torch, so that device code can share it.

#include <algorithm>
#include <cstdint>

namespace voxops {

struct alignas(8) Pair {
  int32_t source;
  int32_t target;
};

/// The entries of a table that are no gaps, by offset and then by row. As a plan it is two tensors:
/// the pairs (int32 [at least their number, 2]), and where each offset starts (int64 [K + 1]).
///
/// The weight's gradient cuts the list into `shares` equal parts, one for each worker. A segment is
/// what a share holds of one offset. Adding an offset's segments in order makes the result repeat.
struct PairList {
  const Pair* pairs;
  const int64_t* starts;
  int64_t capacity;
  int volume;
  int shares;

  struct Segment {
    int number;  ///< below segments()
    int64_t begin;
    int64_t end;
  };

  constexpr int segments() const { return shares + volume - 1; }

  /// Calls body(segment) for each one of `share` that holds a pair.
  template <class Body>
  constexpr void for_each_of_share(int share, const Body& body) const {
    const int64_t length = share_length();
    const int64_t begin = share * length;
    int offset = 0;
    for (int step = kLargestStep; step > 0; step /= 2) {
      offset += offset + step < volume && start(offset + step) <= begin ? step : 0;
    }
    for (; offset < volume && start(offset) < begin + length; ++offset) {
      const Segment segment{.number = share + offset,
                            .begin = std::max(begin, start(offset)),
                            .end = std::min(begin + length, start(offset + 1))};
      if (segment.begin < segment.end) {
        body(segment);
      }
    }
  }

  struct Numbers {
    int begin;
    int end;
  };

  /// The segments of `offset` that hold a pair.
  constexpr Numbers segments_of(int offset) const {
    const int64_t begin = start(offset);
    const int64_t end = std::min(start(offset + 1), start(volume));
    if (begin >= end) {
      return {};
    }
    return {.begin = offset + static_cast<int>(begin / share_length()),
            .end = offset + static_cast<int>((end - 1) / share_length()) + 1};
  }

  /// Where the pairs of `offset` start, within the list whatever `starts` holds.
  constexpr int64_t start(int offset) const {
    return std::min(std::max(starts[offset], int64_t{0}), capacity);
  }

  /// The pairs of each share, which are a multiple of kGrain.
  constexpr int64_t share_length() const { return (start(volume) / shares / kGrain + 1) * kGrain; }

  static constexpr int64_t kGrain = 128;

 private:
  static constexpr int kLargestStep = 1 << 30;
};

}  // namespace voxops
