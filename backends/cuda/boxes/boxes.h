#pragma once

#include <cstdint>

#include "support/context.h"
#include "voxops/ops/boxes/overlap_formula.h"
#include "voxops/ops/common/sample_rows.h"

namespace voxops::cuda {

/// Rows of float32 or float64 boxes. The results of a launch have the same type.
struct BoxMatrix {
  const void* data;
  bool is_double;
  int rows;
  int width;
};

/// Writes `result` [first.rows, second.rows]. Both sides have the same type and width.
void launch_pairwise_overlap(Context& context, const BoxMatrix& first, const BoxMatrix& second,
                             OverlapMode mode, void* result);

/// Writes `result` [rows]: the overlap of each row of `first` with the same row of `second`.
void launch_aligned_overlap(Context& context, const BoxMatrix& first, const BoxMatrix& second,
                            OverlapMode mode, void* result);

/// The gradient of an aligned overlap, which is read, and those of its boxes, which are written.
struct OverlapGradients {
  const void* of_result;
  void* of_first;
  void* of_second;
};

void launch_aligned_overlap_backward(Context& context, const BoxMatrix& first,
                                     const BoxMatrix& second, OverlapMode mode,
                                     const OverlapGradients& gradients);

/// The arguments and results of order_by_score_impl.
struct ScoreOrderArguments {
  const void* scores;
  bool is_double;
  SampleRows rows;
  bool has_threshold;
  double threshold;
  int64_t* order;
  bool* eligible;
};

/// The work grows with the square of a sample's rows, so this suits only a few thousand scores.
void launch_order_by_score(Context& context, const ScoreOrderArguments& arguments);

/// The arguments and results of suppress_boxes_impl.
struct SuppressionArguments {
  BoxMatrix boxes;
  const int64_t* order;
  const bool* eligible;
  const int64_t* classes;  ///< may be null
  SampleRows places;
  double iou_threshold;
  int max_count;
  int64_t* kept;
  int64_t* counts;
};

void launch_suppress_boxes(Context& context, const SuppressionArguments& arguments);

}  // namespace voxops::cuda
