// A box's *place* is its position in the order of the visits. NMS goes through the places in
// *bands*, which bounds its memory. For each band:
//
// 1. find_conflicts fills a bit matrix of which of its boxes would suppress which. A *word*
//    holds the bits of 64 places.
// 2. settle_band walks that matrix, a *group* of 1,024 places at a time, and writes the kept rows.
// 3. strike_later lets the kept boxes suppress those of all later bands.

#include "boxes/near_pairs.cuh"
#include "support/fill.h"
#include "support/warp.cuh"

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
  /// For each word and each place from that word on, the word's boxes that would suppress the
  /// place.
  PlaceBits* suppressors;

  /// `word` and `place` count from the band's start.
  __device__ PlaceBits& at(int word, int place) const {
    return suppressors[word * words * kWordPlaces + place];
  }
};

/// Fills `sorted`, and starts the results with no box kept. `places` is a whole number of words.
template <template <class> class Shape, class Real>
__global__ void gather_sorted_boxes(SuppressionArguments arguments, int places,
                                    SortedBoxes<Shape, Real> sorted) {
  for_each_item(arguments.places.samples, [&](int64_t sample) { arguments.counts[sample] = 0; });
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
      const int sample = arguments.places.sample_with(static_cast<int>(place));
      sample_end = sample < 0 ? 0 : arguments.places.of(sample).end;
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
  for_each_conflict(sorted, band.first_word + earlier, band.first_word + later,
                    [&](int i, int j) { atomicOr(&found[j], PlaceBits{1} << i); });
  __syncthreads();
  if (thread < kWordPlaces) {
    band.at(earlier, later * kWordPlaces + thread) = found[thread];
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

// In settle_band, a thread has one place of a group.
constexpr int kSettleThreads = kWarpSize * kWarpSize;
constexpr int kGroupWords = kSettleThreads / kWordPlaces;

/// The boxes of a band that are kept so far. A warp's votes fill half a word.
struct KeptBoxes {
  alignas(16) unsigned halves[2 * (kBandWords + kGroupWords)];

  __device__ PlaceBits word(int word) const {
    return halves[2 * word] | PlaceBits{halves[2 * word + 1]} << kWarpSize;
  }
};

/// A place's suppressors in the words of one group.
struct GroupSuppressors {
  PlaceBits words[kGroupWords];

  /// Those from `first_word` on, of a place that lives. A place has none in the words after its
  /// own.
  __device__ GroupSuppressors(const Band& band, int first_word, int place, bool lives) {
#pragma unroll
    for (int step = 0; step < kGroupWords; ++step) {
      const int word = first_word + step;
      words[step] = lives && word <= place / kWordPlaces ? band.at(word, place) : 0;
    }
  }

  __device__ bool include_any(const KeptBoxes& kept, int first_word) const {
    PlaceBits found = 0;
#pragma unroll
    for (int step = 0; step < kGroupWords; ++step) {
      found |= words[step] & kept.word(first_word + step);
    }
    return found != 0;
  }
};

/// Lets the living boxes of the group at `first_word` suppress each other, and returns whether this
/// thread's is kept. All boxes decide at once, by what was kept in the step before. Step k leaves
/// the first k final, so the one state that repeats is the greedy result. The steps are as many as
/// the longest chain of boxes that depend on each other. Called by the whole block.
__device__ bool settle_group(const Band& band, int first_word, int place, bool lives,
                             KeptBoxes& kept) {
  const GroupSuppressors suppressors(band, first_word, place, lives);
  bool is_kept = lives;
  bool has_changed = true;
  while (has_changed) {
    const unsigned votes = __ballot_sync(kFullWarp, is_kept);
    if (lane_id() == 0) {
      kept.halves[2 * first_word + warp_id()] = votes;
    }
    __syncthreads();
    const bool was_kept = is_kept;
    is_kept = lives && !suppressors.include_any(kept, first_word);
    has_changed = __syncthreads_or(is_kept != was_kept) != 0;
  }
  return is_kept;
}

/// A block settles the part of one sample that lies in the band, and leaves only its kept boxes
/// alive, unless the sample is full.
__global__ __launch_bounds__(kSettleThreads) void settle_band(SuppressionArguments arguments,
                                                              bool* alive, Band band) {
  __shared__ KeptBoxes kept;
  const int sample = blockIdx.x;
  const RowSpan all = arguments.places.of(sample);
  const int band_start = band.first_word * kWordPlaces;
  // From here on, places and words count from the band's start.
  const RowSpan places =
      RowSpan{all.begin - band_start, all.end - band_start}.within({0, band.words * kWordPlaces});
  if (places.size() == 0) {
    return;
  }
  const int begin_word = places.begin / kWordPlaces;
  int count = static_cast<int>(arguments.counts[sample]);

  for (int word = begin_word; word * kWordPlaces < places.end && count < arguments.max_count;
       word += kGroupWords) {
    const int place = word * kWordPlaces + static_cast<int>(threadIdx.x);
    bool lives = places.has(place) && alive[band_start + place];
    for (int earlier = begin_word; earlier < word; earlier += kGroupWords) {
      lives &= !GroupSuppressors(band, earlier, place, lives).include_any(kept, earlier);
    }
    const bool is_kept = settle_group(band, word, place, lives, kept);

    // Lane i counts the boxes that warp i has kept.
    const int in_warp = __popc(kept.halves[2 * word + lane_id()]);
    const int rank = count + sum_in_warp(lane_id() < warp_id() ? in_warp : 0) +
                     __popc(__ballot_sync(kFullWarp, is_kept) & lanes_below());
    count += sum_in_warp(in_warp);
    if (places.has(place)) {
      alive[band_start + place] = is_kept;
    }
    if (is_kept && rank < arguments.max_count) {
      arguments.kept[all.begin + rank] = arguments.order[band_start + place];
    }
  }
  __syncthreads();  // All threads have read the count that the band started with.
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
  PlaceBits* suppressors = nullptr;
  std::tie(sorted.shapes, sorted.bounds, sorted.classes, sorted.sample_ends, sorted.alive,
           suppressors) =
      context.scratch<Shape<Real>, AlignedBounds<Real>, int64_t, int32_t, bool, PlaceBits>(
          places, places, places, places, places, widest * kWordPlaces * widest);
  launch<gather_sorted_boxes<Shape, Real>>(context, "gather_sorted_boxes", places, arguments,
                                           places, sorted);
  for (int first_word = 0; first_word < words; first_word += kBandWords) {
    const Band band{.first_word = first_word,
                    .words = std::min(words - first_word, kBandWords),
                    .suppressors = suppressors};
    launch_blocks<find_conflicts<Shape, Real>>(
        context, "find_conflicts", {.blocks = band.words, .layers = band.words}, sorted, band);
    launch_blocks<settle_band>(context, "settle_band",
                               {.blocks = arguments.places.samples, .threads = kSettleThreads},
                               arguments, sorted.alive, band);
    launch_blocks<strike_later<Shape, Real>>(
        context, "strike_later", {.blocks = words - first_word - band.words, .layers = band.words},
        sorted, band);
  }
}

}  // namespace

void launch_suppress_boxes(Context& context, const SuppressionArguments& arguments) {
  if (arguments.boxes.rows == 0) {
    fill_bytes(context, arguments.counts, arguments.places.samples * int64_t{sizeof(int64_t)}, 0);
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
