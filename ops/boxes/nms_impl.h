#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "voxops/registry/device_table.h"

namespace voxops {

/// The most boxes in one call of NMS, whose work may grow with their square.
inline constexpr int64_t kMaxNmsBoxes = int64_t{1} << 20;

/// The first step of NMS. `scores` is a contiguous float32 or float64 [N], and `offsets` is as for
/// suppress_boxes_impl. Returns that operator's `order` and `eligible`:
///
/// - Each sample's rows fill its own places by falling score, with the lowest row first among
///   equals. A NaN may stand anywhere among them, and so may rows outside all samples among theirs.
/// - A row is eligible if its score exceeds `threshold`, rounded to the dtype of the scores.
///   Without a threshold, a row is eligible unless its score is NaN.
///
/// Does not wait.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& scores, const std::optional<at::Tensor>& offsets,
    std::optional<double> threshold)>
    order_by_score_impl;

namespace detail {

/// The default of order_by_score_impl, for a kernel that is faster only on some sizes.
VOXOPS_API std::tuple<at::Tensor, at::Tensor> order_by_sorting(
    const at::Tensor& scores, const std::optional<at::Tensor>& offsets,
    std::optional<double> threshold);

}  // namespace detail

/// Greedy suppression. It visits each sample's eligible boxes in turn, and keeps one unless
/// box_math::iou(earlier, it) exceeds `iou_threshold` for an earlier one of its class that was
/// kept. It leaves a sample once that has `max_count` boxes. All tensors are checked and
/// contiguous.
///
/// - `boxes`: float32 or float64 [N, 4, 5 or 7] (see box.h), with N <= kMaxNmsBoxes.
/// - `order`: int64 [N], a permutation: the row to visit at each *place*.
/// - `eligible`: bool [N], by row. `classes`: int64 [N], by row; without it all have one class.
/// - `offsets`: int32 [B + 1], ascending within [0, N]. Sample b has the places from offsets[b] up
///   to offsets[b + 1]. Without it, all places are one sample.
/// - `iou_threshold` is not negative, and is rounded to the dtype of the boxes.
/// - `max_count` lies in [0, N].
///
/// Returns int64 `kept` [N] and int64 `counts` [B]. The first counts[b] places of sample b hold its
/// kept rows in the order of their visits, and all other places hold -1. A kernel does not wait for
/// the device. The default does.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& boxes, const at::Tensor& order, const at::Tensor& eligible,
    const std::optional<at::Tensor>& classes, const std::optional<at::Tensor>& offsets,
    double iou_threshold, int64_t max_count)>
    suppress_boxes_impl;

}  // namespace voxops
