// Orders a few thousand scores by counting, for each, those that come before it. That is one
// launch, where a sort and the tests around it take ten, and at this size launches are most of the
// time.

#include "boxes/boxes.h"
#include "support/warp.cuh"

namespace voxops::cuda {
namespace {

/// A warp takes a row, and counts the rows of its sample that come before it. A NaN comes after all
/// numbers. A row outside all samples keeps its place.
template <class Score>
__global__ __launch_bounds__(kBlockThreads) void rank_scores(ScoreOrderArguments arguments) {
  const auto* __restrict__ scores = static_cast<const Score*>(arguments.scores);
  for_each_warp_item(arguments.rows.rows, [&](int row) {
    const Score mine = scores[row];
    const int sample = arguments.rows.sample_with(row);
    const RowSpan peers = sample < 0 ? RowSpan{row, row + 1} : arguments.rows.of(sample);
    const auto count_in = [&](RowSpan span, const auto& comes_first) {
      int count = 0;
#pragma unroll 8
      for (int other = span.begin + lane_id(); other < span.end; other += kWarpSize) {
        count += comes_first(scores[other]) ? 1 : 0;
      }
      return sum_in_warp(count);
    };
    const RowSpan earlier{peers.begin, row};
    const RowSpan later{row + 1, peers.end};
    const int rank = isnan(mine)
                         ? earlier.size() + count_in(later, [](Score s) { return !isnan(s); })
                         : count_in(earlier, [mine](Score s) { return s >= mine; }) +
                               count_in(later, [mine](Score s) { return s > mine; });
    if (lane_id() == 0) {
      arguments.order[peers.begin + rank] = row;
      arguments.eligible[row] =
          arguments.has_threshold ? mine > static_cast<Score>(arguments.threshold) : !isnan(mine);
    }
  });
}

}  // namespace

void launch_order_by_score(Context& context, const ScoreOrderArguments& arguments) {
  const int64_t threads = int64_t{arguments.rows.rows} * kWarpSize;
  if (arguments.is_double) {
    launch<rank_scores<double>>(context, "rank_scores", threads, arguments);
  } else {
    launch<rank_scores<float>>(context, "rank_scores", threads, arguments);
  }
}

}  // namespace voxops::cuda
