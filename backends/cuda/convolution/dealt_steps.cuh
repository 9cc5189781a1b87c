#pragma once

#include "support/launch.cuh"
#include "voxops/ops/convolution/pair_list.h"

namespace voxops::cuda {

/// The pairs that one segment (see pair_list.h) multiplies, in steps of `kDepth`.
///
/// If each segment took its own stretch of the list, the blocks would read rows all over memory,
/// and each row again for every offset. So an offset's steps are dealt out to its segments, as
/// cards are. All blocks then move through the rows together, and find in the L2 cache what others
/// have just read.
///
/// Lay the list's steps out with a line for each share, and call a column a *turn*. An offset
/// covers a first line from some turn on, whole lines, and a last line up to some turn. A segment
/// keeps its places in that figure, but the places get the offset's steps column by column.
template <int kDepth>
class DealtSteps {
  static_assert(PairList::kGrain % kDepth == 0, "a share must have a whole number of steps");

 public:
  __device__ DealtSteps(const PairList& list, int share, const PairList::Segment& segment)
      : begin_(list.start(segment.number - share)),
        end_(min(list.start(segment.number - share + 1), list.start(list.volume))) {
    const auto turns = static_cast<int>(list.share_length() / kDepth);
    const auto first_step = static_cast<int>(begin_ / kDepth);
    const auto end_step = static_cast<int>(ceil_div(end_, kDepth));
    lines_ = end_step / turns - first_step / turns;
    first_line_start_ = first_step % turns;
    last_line_end_ = end_step % turns;
    step_of_line_ = first_step + share - first_step / turns;
    turn_ = max(first_step - share * turns, 0);
    end_turn_ = min(end_step - share * turns, turns);
  }

  __device__ int remaining() const { return end_turn_ - turn_; }

  /// Moves on, and returns where the step starts in the list. After the last one it holds no pair.
  __device__ int64_t next() {
    const int turn = turn_++;
    // The first line's gaps in this very turn count too, since they lie above the segment.
    const int step = step_of_line_ + lines_ * turn + min(turn, last_line_end_) -
                     min(turn + 1, first_line_start_);
    return turn < end_turn_ ? int64_t{step} * kDepth : end_;
  }

  /// Whether a place of the list is the offset's. Its first and last step may hold others too.
  __device__ bool holds(int64_t place) const { return place >= begin_ && place < end_; }

 private:
  int64_t begin_;
  int64_t end_;
  int lines_;  ///< without the last one
  int first_line_start_;
  int last_line_end_;
  int step_of_line_;  ///< what the segment would get in turn 0 if the first line were whole
  int turn_;
  int end_turn_;
};

}  // namespace voxops::cuda
