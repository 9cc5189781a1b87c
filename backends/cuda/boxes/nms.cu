// NMS goes through the places in *bands*, which bounds its memory. For each band:
//
// 1. find_conflicts fills a bit matrix of which of its boxes would suppress which.
// 2. settle_band walks that matrix, a *word* of 64 places at a time, and writes the kept rows.
// 3. strike_later lets the kept boxes suppress those of all later bands.

#include "boxes/near_pairs.cuh"
#include "support/fill.h"

namespace voxops::cuda {
namespace {

using PlaceBits = unsigned long long;  // The type that atomicOr() takes.

constexpr int kWordPlaces = 64;
constexpr int kBandWords = 256;
static_assert(kWordPlaces * kWordPlaces == kPairsPerBlock, "a block compares two words");

/// The boxes by place. The arrays are filled up to a whole word with places that are not alive.
template <template <class> class Shape, class Real>
struct SortedBoxes {
  Shape<Real>* shapes;
  AlignedBounds<Real>* bounds;
  int64_t* classes;
  int32_t* sample_ends;  ///< the end of the place's sample, or 0 if it is in none
  bool* alive;           ///< eligible, and not suppressed so far
  Real iou_threshold;
};

/// Some consecutive words, and their square matrix.
struct Band {
  int first_word;
  int words;
  /// A row of `words` for each place. A word to the right of the diagonal has a bit for each box
  /// that the place would suppress. The word on the diagonal has one for each box that would
  /// suppress the place. Words to its left are not used.
  PlaceBits* conflicts;

  /// `place` and `word` count from the band's start.
  __device__ PlaceBits& at(int place, int word) const { return conflicts[place * words + word]; }
};

__device__ int sample_border(const SuppressionArguments& arguments, int sample) {
  return arguments.offsets == nullptr ? sample * arguments.boxes.rows : arguments.offsets[sample];
}

/// The first border past `place`, or 0 if the place lies before or after all samples.
__device__ int end_of_sample(const SuppressionArguments& arguments, int place) {
  int low = 0;
  int high = arguments.samples + 1;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (sample_border(arguments, middle) > place) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low == 0 || low > arguments.samples ? 0 : sample_border(arguments, low);
}

template <template <class> class Shape, class Real>
__global__ void gather_sorted_boxes(SuppressionArguments arguments, int places,
                                    SortedBoxes<Shape, Real> sorted) {
  for_each_item(arguments.samples, [&](int64_t sample) { arguments.counts[sample] = 0; });
  for_each_item(places, [&](int64_t place) {
    Shape<Real> shape{};
    int64_t label = 0;
    int sample_end = 0;
    bool alive = false;
    if (place < arguments.boxes.rows) {
      const int64_t row = arguments.order[place];
      const int width = arguments.boxes.width;
      const Real* rows = static_cast<const Real*>(arguments.boxes.data);
      shape = box_math::load_shape<Shape>(rows + row * width, width);
      label = arguments.classes == nullptr ? 0 : arguments.classes[row];
      sample_end = end_of_sample(arguments, static_cast<int>(place));
      alive = sample_end > 0 && arguments.eligible[row];
      arguments.kept[place] = -1;
    }
    sorted.shapes[place] = shape;
    sorted.bounds[place] = {bounds_of(shape)};
    sorted.classes[place] = label;
    sorted.sample_ends[place] = sample_end;
    sorted.alive[place] = alive;
  });
}

/// Calls report(i, j) for each living box i of `earlier_word` that would suppress the living box j
/// of `later_word`. Called by the whole block, with a barrier before the reports and none after.
template <template <class> class Shape, class Real, class Report>
__device__ void for_each_conflict(const SortedBoxes<Shape, Real>& sorted, int earlier_word,
                                  int later_word, const Report& report) {
  __shared__ AlignedBounds<Real> earlier_bounds[kWordPlaces];
  __shared__ int64_t earlier_classes[kWordPlaces];
  __shared__ int earlier_ends[kWordPlaces];  // 0 for a box that is not alive
  const int first_earlier = earlier_word * kWordPlaces;
  const int first_later = later_word * kWordPlaces;
  const int thread = threadIdx.x;

  bool reaches_later_word = false;
  if (thread < kWordPlaces) {
    const int place = first_earlier + thread;
    earlier_bounds[thread] = sorted.bounds[place];
    earlier_classes[thread] = sorted.classes[place];
    earlier_ends[thread] = sorted.alive[place] ? sorted.sample_ends[place] : 0;
    reaches_later_word = earlier_ends[thread] > first_later;
  }
  // All the pairs that a thread tests for nearness have the same later box.
  static_assert(kBlockThreads % kWordPlaces == 0);
  const int later = first_later + thread % kWordPlaces;
  const bool later_is_alive = sorted.alive[later];
  const AlignedBounds<Real> later_bounds = sorted.bounds[later];
  const int64_t later_class = sorted.classes[later];
  if (__syncthreads_or(reaches_later_word) == 0) {
    return;
  }

  for_each_near_pair(
      [&](int pair) {
        const int i = pair / kWordPlaces;
        return later_is_alive && meet(earlier_bounds[i].bounds, later_bounds.bounds) &&
               first_earlier + i < later && later < earlier_ends[i] &&
               earlier_classes[i] == later_class;
      },
      [&](int pair) {
        const int i = pair / kWordPlaces;
        const int j = pair % kWordPlaces;
        const Shape<Real> first = sorted.shapes[first_earlier + i];
        const Shape<Real> second = sorted.shapes[first_later + j];
        if (iou(first, second) > sorted.iou_threshold) {
          report(i, j);
        }
      });
}

/// Block (x, y) compares the band's word y with its word x.
template <template <class> class Shape, class Real>
__global__ __launch_bounds__(kBlockThreads) void find_conflicts(SortedBoxes<Shape, Real> sorted,
                                                                Band band) {
  __shared__ PlaceBits found[kWordPlaces];
  const int earlier = blockIdx.y;
  const int later = blockIdx.x;
  const int thread = threadIdx.x;
  if (later < earlier) {
    return;
  }
  if (thread < kWordPlaces) {
    found[thread] = 0;
  }
  for_each_conflict(sorted, band.first_word + earlier, band.first_word + later, [&](int i, int j) {
    if (earlier == later) {
      atomicOr(&found[j], PlaceBits{1} << i);
    } else {
      atomicOr(&found[i], PlaceBits{1} << j);
    }
  });
  __syncthreads();
  if (thread < kWordPlaces) {
    band.at(earlier * kWordPlaces + thread, later) = found[thread];
  }
}

/// Block (x, y) compares the band's word y with the word x after the band. Blocks that race on a
/// later box can only clear its flag, and read it only to save work.
template <template <class> class Shape, class Real>
__global__ __launch_bounds__(kBlockThreads) void strike_later(SortedBoxes<Shape, Real> sorted,
                                                              Band band) {
  const int later = band.first_word + band.words + static_cast<int>(blockIdx.x);
  for_each_conflict(sorted, band.first_word + static_cast<int>(blockIdx.y), later,
                    [&](int /*i*/, int j) { sorted.alive[later * kWordPlaces + j] = false; });
}

// In settle_band, a lane stands for two places of a word: its own number, and that plus 32. So does
// a warp, when it reads the rows of the kept boxes.
constexpr int kSettleThreads = kWarpSize * kWarpSize;

__device__ PlaceBits ballot_of_word(bool low, bool high) {
  const PlaceBits low_bits = __ballot_sync(kFullWarp, low);
  const PlaceBits high_bits = __ballot_sync(kFullWarp, high);
  return low_bits | high_bits << kWarpSize;
}

/// The diagonal words of a lane's two places.
struct Suppressors {
  PlaceBits of_low;
  PlaceBits of_high;
};

__device__ Suppressors suppressors_in(const Band& band, int word) {
  const int place = word * kWordPlaces + lane_id();
  return {band.at(place, word), band.at(place + kWarpSize, word)};
}

/// Those of a word's `living` boxes that survive each other. Step k leaves the first k bits final,
/// so the one state that repeats is the greedy result. It usually comes after two or three steps.
__device__ PlaceBits settle_word(PlaceBits living, const Suppressors& suppressors) {
  PlaceBits kept = living;
  while (true) {
    const PlaceBits next = living & ballot_of_word((suppressors.of_low & kept) == 0,
                                                   (suppressors.of_high & kept) == 0);
    if (next == kept) {
      return kept;
    }
    kept = next;
  }
}

/// Clears in `living`, from word + 1 up to `end_word`, the boxes that the `kept` of `word`
/// suppress.
__device__ void strike_within_band(const Band& band, int word, PlaceBits kept, int end_word,
                                   PlaceBits* living) {
  constexpr int kWordsPerLane = kBandWords / kWarpSize;
  const int place = word * kWordPlaces + warp_id();
  const bool low_is_kept = (kept >> warp_id() & 1) != 0;
  const bool high_is_kept = (kept >> (warp_id() + kWarpSize) & 1) != 0;
  if (!low_is_kept && !high_is_kept) {
    return;
  }
  // All loads come before the first atomic, so that they are in flight together.
  PlaceBits struck[kWordsPerLane];
#pragma unroll
  for (int step = 0; step < kWordsPerLane; ++step) {
    const int later = word + 1 + step * kWarpSize + lane_id();
    const PlaceBits by_low = low_is_kept && later < end_word ? band.at(place, later) : 0;
    const PlaceBits by_high =
        high_is_kept && later < end_word ? band.at(place + kWarpSize, later) : 0;
    struck[step] = by_low | by_high;
  }
#pragma unroll
  for (int step = 0; step < kWordsPerLane; ++step) {
    if (struck[step] != 0) {
      atomicAnd(&living[word + 1 + step * kWarpSize + lane_id()], ~struck[step]);
    }
  }
}

/// A block settles the part of one sample that lies in the band, and leaves only its kept boxes
/// alive. Each warp settles every word for itself, which saves a barrier per word.
__global__ __launch_bounds__(kSettleThreads) void settle_band(SuppressionArguments arguments,
                                                              bool* alive, Band band) {
  __shared__ PlaceBits living[kBandWords];
  __shared__ PlaceBits kept_in[kBandWords];
  __shared__ int kept_before[kBandWords];
  const int sample = blockIdx.x;
  const int sample_start = sample_border(arguments, sample);
  const int band_start = band.first_word * kWordPlaces;
  // From here on, places and words count from the band's start.
  const int begin = max(sample_start - band_start, 0);
  const int end = min(sample_border(arguments, sample + 1) - band_start, band.words * kWordPlaces);
  if (begin >= end) {
    return;
  }
  const int begin_word = begin / kWordPlaces;
  const int end_word = ceil_div(end, kWordPlaces);
  int count = static_cast<int>(arguments.counts[sample]);

  const auto is_living = [&](int place) {
    return place >= begin && place < end && alive[band_start + place];
  };
  for (int word = begin_word + warp_id(); word < end_word; word += kSettleThreads / kWarpSize) {
    const int place = word * kWordPlaces + lane_id();
    const PlaceBits bits = ballot_of_word(is_living(place), is_living(place + kWarpSize));
    if (lane_id() == 0) {
      living[word] = bits;
      kept_in[word] = 0;
      kept_before[word] = 0;
    }
  }

  Suppressors upcoming = suppressors_in(band, begin_word);
  for (int word = begin_word; word < end_word && count < arguments.max_count; ++word) {
    const Suppressors suppressors = upcoming;
    upcoming = suppressors_in(band, min(word + 1, end_word - 1));
    __syncthreads();  // Every earlier word has now struck this one.
    const PlaceBits kept = settle_word(living[word], suppressors);
    strike_within_band(band, word, kept, end_word, living);
    if (threadIdx.x == 0) {
      kept_in[word] = kept;
      kept_before[word] = count;
    }
    count += __popcll(kept);
  }
  __syncthreads();

  for (int place = begin + static_cast<int>(threadIdx.x); place < end; place += kSettleThreads) {
    const int word = place / kWordPlaces;
    const PlaceBits bit = PlaceBits{1} << place % kWordPlaces;
    const int rank = kept_before[word] + __popcll(kept_in[word] & (bit - 1));
    const bool is_kept = (kept_in[word] & bit) != 0 && rank < arguments.max_count;
    alive[band_start + place] = is_kept;
    if (is_kept) {
      arguments.kept[sample_start + rank] = arguments.order[band_start + place];
    }
  }
  if (threadIdx.x == 0) {
    arguments.counts[sample] = min(count, arguments.max_count);
  }
}

template <template <class> class Shape, class Real>
void suppress_in_bands(Context& context, const SuppressionArguments& arguments) {
  const int words = ceil_div(arguments.boxes.rows, kWordPlaces);
  const int places = words * kWordPlaces;
  const int widest = std::min(words, kBandWords);
  SortedBoxes<Shape, Real> sorted{.iou_threshold = static_cast<Real>(arguments.iou_threshold)};
  PlaceBits* conflicts = nullptr;
  std::tie(sorted.shapes, sorted.bounds, sorted.classes, sorted.sample_ends, sorted.alive,
           conflicts) =
      context.scratch<Shape<Real>, AlignedBounds<Real>, int64_t, int32_t, bool, PlaceBits>(
          places, places, places, places, places, widest * kWordPlaces * widest);
  launch<gather_sorted_boxes<Shape, Real>>(context, "gather_sorted_boxes", places, arguments,
                                           places, sorted);
  for (int first_word = 0; first_word < words; first_word += kBandWords) {
    const Band band{.first_word = first_word,
                    .words = std::min(words - first_word, kBandWords),
                    .conflicts = conflicts};
    launch_blocks<find_conflicts<Shape, Real>>(
        context, "find_conflicts", {.blocks = band.words, .layers = band.words}, sorted, band);
    launch_blocks<settle_band>(context, "settle_band",
                               {.blocks = arguments.samples, .threads = kSettleThreads}, arguments,
                               sorted.alive, band);
    launch_blocks<strike_later<Shape, Real>>(
        context, "strike_later", {.blocks = words - first_word - band.words, .layers = band.words},
        sorted, band);
  }
}

}  // namespace

void launch_suppress_boxes(Context& context, const SuppressionArguments& arguments) {
  if (arguments.boxes.rows == 0) {
    fill_bytes(context, arguments.counts, arguments.samples * int64_t{sizeof(int64_t)}, 0);
    return;
  }
  with_type_of(arguments.boxes, [&]<class Real>(Real) {
    if (arguments.boxes.width == box_math::kUprightColumns) {
      suppress_in_bands<box_math::Bounds, Real>(context, arguments);
    } else {
      suppress_in_bands<box_math::Box, Real>(context, arguments);
    }
  });
}

}  // namespace voxops::cuda
