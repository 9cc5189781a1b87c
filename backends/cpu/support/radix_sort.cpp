// The leading digit is sorted first, by all threads. That leaves buckets which one thread finishes
// in its own cache, so an item crosses between cores once and not once per digit.

#include "support/radix_sort.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "support/parallel.h"

namespace voxops::cpu {
namespace {

constexpr int kMaxDigitBits = 11;
constexpr int kCachedItems = 1 << 15;

int bits_in(int value) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(value)));
}

/// Items to be sorted, beside room for as many.
struct Span {
  KeyedRow* items;
  KeyedRow* spare;
  int size;
  bool ends_in_spare;  ///< where the result is wanted

  Span swapped() const { return {spare, items, size, !ends_in_spare}; }
  Span part(int begin, int end) const {
    return {items + begin, spare + begin, end - begin, ends_in_spare};
  }
};

struct Digit {
  int shift;
  int values;

  uint32_t of(KeyedRow item) const { return (item.key >> shift) & (values - 1); }
};

void count_digits(const KeyedRow* items, int size, Digit digit, int* counts) {
  std::fill_n(counts, digit.values, 0);
  for (int i = 0; i < size; ++i) {
    ++counts[digit.of(items[i])];
  }
}

template <bool kOutputIsCold>
void distribute(const KeyedRow* items, int size, Digit digit, int* cursors, KeyedRow* output) {
  for (int i = 0; i < size; ++i) {
    const KeyedRow item = items[i];
    KeyedRow* place = output + cursors[digit.of(item)]++;
    *place = item;
    if constexpr (kOutputIsCold) {
      prefetch_to_write(place + 16);
    }
  }
}

void sort_alone(Span span, int bits) {
  const int widest = std::clamp(bits_in(span.size), 3, kMaxDigitBits);
  const int passes = span.size > 1 ? (bits + widest - 1) / widest : 0;
  for (int pass = 0; pass < passes; ++pass) {
    const int width = (bits + passes - 1) / passes;
    const Digit digit{.shift = pass * width, .values = 1 << width};
    int cursors[1 << kMaxDigitBits];
    count_digits(span.items, span.size, digit, cursors);
    std::exclusive_scan(cursors, cursors + digit.values, cursors, 0);
    distribute<false>(span.items, span.size, digit, cursors, span.spare);
    span = span.swapped();
  }
  if (span.ends_in_spare) {
    std::copy_n(span.items, span.size, span.spare);
  }
}

/// Moves the items to the spare room in order of `digit`. Returns where each bucket starts, and the
/// size last.
std::vector<int> split(Span span, Digit digit) {
  const Chunks chunks = Chunks::per_thread(span.size);
  std::vector<int> cursors(static_cast<size_t>(chunks.count()) * digit.values);
  const auto cursors_of = [&](int64_t chunk) { return cursors.data() + chunk * digit.values; };
  chunks.for_each([&](Chunk chunk) {
    count_digits(span.items + chunk.begin, chunk.end - chunk.begin, digit,
                 cursors_of(chunk.number));
  });
  std::vector<int> starts(digit.values + 1);
  for (int value = 0, position = 0; value < digit.values; ++value) {
    for (int chunk = 0; chunk < chunks.count(); ++chunk) {
      position += std::exchange(cursors_of(chunk)[value], position);
    }
    starts[value + 1] = position;
  }
  chunks.for_each([&](Chunk chunk) {
    distribute<true>(span.items + chunk.begin, chunk.end - chunk.begin, digit,
                     cursors_of(chunk.number), span.spare);
  });
  return starts;
}

/// Buckets above `crowded` items are again split by all threads.
void sort_together(Span span, int bits, int crowded) {  // NOLINT(misc-no-recursion): 8 deep at most
  if (span.size <= kCachedItems || bits == 0) {
    return sort_alone(span, bits);
  }
  const int width = std::min(bits, std::clamp(bits_in(span.size) - 10, 4, kMaxDigitBits));
  const int rest = bits - width;
  const std::vector<int> starts = split(span, {.shift = rest, .values = 1 << width});
  const auto bucket = [&](size_t i) { return span.swapped().part(starts[i], starts[i + 1]); };

  // A chunk of positions takes the buckets that start in it.
  Chunks(span.size).for_each([&](Chunk chunk) {
    size_t i = std::ranges::lower_bound(starts, chunk.begin) - starts.begin();
    for (; starts[i] < chunk.end; ++i) {
      if (bucket(i).size <= crowded) {
        sort_alone(bucket(i), rest);
      }
    }
  });
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    if (bucket(i).size > crowded) {
      sort_together(bucket(i), rest, crowded);
    }
  }
}

}  // namespace

void RadixSorter::sort(int bits) {
  const Span all{
      .items = items_.data(), .spare = spare_.data(), .size = size_, .ends_in_spare = true};
  sort_together(all, bits, std::max(kCachedItems, size_ / (4 * thread_count())));
  std::swap(items_, spare_);
}

}  // namespace voxops::cpu
