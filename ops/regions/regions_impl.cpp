#include "voxops/ops/regions/regions_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <vector>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/pair_chunks.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/tracing.h"
#include "voxops/ops/regions/scene_tensors.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops::regions {
namespace {

using at::Tensor;

/// The offsets [..., 3] of points along the axes of boxes, as in BoxFrame. Both broadcast.
Tensor offsets_in_boxes(const Tensor& points, const Tensor& boxes) {
  const bool is_exact = detail::has_float64(boxes.device());
  const Tensor yaw = boxes.select(-1, 6).to(is_exact ? at::kDouble : at::kFloat);
  const Tensor cosine = yaw.cos().to(boxes.scalar_type());
  const Tensor sine = yaw.sin().to(boxes.scalar_type());
  const auto shift = [&](int axis) { return points.select(-1, axis).sub(boxes.select(-1, axis)); };
  const Tensor x = shift(0);
  const Tensor y = shift(1);
  return at::stack({x.mul(cosine).add(y.mul(sine)), y.mul(cosine).sub(x.mul(sine)), shift(2)}, -1);
}

Tensor boxes_hold(const Tensor& points, const Tensor& boxes) {
  const std::vector<Tensor> distance = offsets_in_boxes(points, boxes).abs_().unbind(-1);
  const std::vector<Tensor> half = boxes.narrow(-1, 3, 3).mul(0.5).unbind(-1);
  return distance[0]
      .lt(half[0])
      .logical_and_(distance[1].lt(half[1]))
      .logical_and_(distance[2].le(half[2]))
      .logical_and_(boxes.select(-1, 5).gt(0));
}

/// int64 [P]: the cell of each of `points` [P, 3] in its row of `boxes` [P, 7].
Tensor cells_in_boxes(const Tensor& points, const Tensor& boxes, at::IntArrayRef grid) {
  // The divisor is a tensor, since ATen may multiply by the reciprocal of a scalar.
  const Tensor counts = detail::filled_with(grid, points.options());
  const Tensor half = boxes.narrow(1, 3, 3).mul(0.5);
  const Tensor places = offsets_in_boxes(points, boxes).add(half).div(half.add(half).div(counts));
  const std::vector<Tensor> cell =
      places.nan_to_num(0).minimum(counts.sub(1)).clamp_min(0).to(at::kLong).unbind(1);
  return cell[0].mul(grid[1]).add(cell[1]).mul(grid[2]).add(cell[2]);
}

/// The points or the boxes of a scene as a matrix, with each row's sample.
struct LabelledRows {
  Tensor values;
  Tensor samples;  ///< int32, with `gap` for a row in no sample

  LabelledRows(const Tensor& rows, const std::optional<Tensor>& offsets, int gap)
      : values(rows.flatten(0, -2)),
        samples(offsets ? detail::samples_of_rows(size(), *offsets, gap)
                        : at::arange(size(), rows.options().dtype(at::kInt))
                              .div(std::max<int64_t>(rows.size(1), 1), "floor")) {}

  int64_t size() const { return values.size(0); }
};

struct LabelledScene {
  LabelledRows points;
  LabelledRows boxes;

  /// The gaps among points and boxes get different labels, so that they never meet.
  LabelledScene(const Tensor& point_rows, const Tensor& box_rows,
                const std::optional<Tensor>& point_offsets,
                const std::optional<Tensor>& box_offsets)
      : points(point_rows, point_offsets, -1), boxes(box_rows, box_offsets, -2) {}

  /// Calls body(first box, bool [boxes of the chunk, all points]) with the points in each box.
  template <class Body>
  void for_each_chunk(const Body& body) const {
    detail::for_each_pair_chunk(boxes.size(), points.size(), [&](int64_t first, int64_t count) {
      const auto chunk = [&](const Tensor& all) {
        return all.narrow(0, first, count).unsqueeze(1);
      };
      body(first, boxes_hold(points.values, chunk(boxes.values))
                      .logical_and_(points.samples.eq(chunk(boxes.samples))));
    });
  }
};

Tensor default_first_box(const Tensor& points, const Tensor& boxes,
                         const std::optional<Tensor>& point_offsets,
                         const std::optional<Tensor>& box_offsets) {
  const LabelledScene scene(points, boxes, point_offsets, box_offsets);
  Tensor lowest = points.new_full({scene.points.size()}, INT32_MAX, at::kInt);
  scene.for_each_chunk([&](int64_t first, const Tensor& inside) {
    const Tensor rows = at::arange(first, first + inside.size(0), lowest.options()).unsqueeze(1);
    lowest = lowest.minimum(rows.where(inside, INT32_MAX).amin(0));
  });
  const Tensor index = box_offsets ? lowest : lowest.sub(scene.points.samples.mul(boxes.size(1)));
  return index.masked_fill(lowest.eq(INT32_MAX), -1).view(shape_per_row(points));
}

Tensor default_box_mask(const Tensor& points, const Tensor& boxes, at::ScalarType dtype) {
  Tensor mask = points.new_empty(shape_per_row(points, boxes.size(1)), dtype);
  detail::for_each_pair_chunk(boxes.size(1), points.numel() / 3, [&](int64_t first, int64_t count) {
    mask.narrow(2, first, count)
        .copy_(boxes_hold(points.unsqueeze(2), boxes.narrow(1, first, count).unsqueeze(1)));
  });
  return mask;
}

std::tuple<Tensor, Tensor> default_box_slots(const Tensor& points, const Tensor& boxes,
                                             const std::optional<Tensor>& point_offsets,
                                             const std::optional<Tensor>& box_offsets,
                                             int64_t slots) {
  const LabelledScene scene(points, boxes, point_offsets, box_offsets);
  const Tensor rows = points.new_empty({scene.boxes.size(), slots}, at::kInt);
  const Tensor counts = points.new_empty({scene.boxes.size(), 1}, at::kInt);
  scene.for_each_chunk([&](int64_t first, const Tensor& inside) {
    const Tensor count = inside.sum(1, /*keepdim=*/true, at::kInt).clamp_max(slots);
    const Tensor ranks = at::arange(slots, rows.options()).remainder(count.clamp_min(1));
    // The point of rank r is the first at which the running count exceeds r.
    const Tensor found =
        at::searchsorted(inside.cumsum(1, at::kInt), ranks, /*out_int32=*/true, /*right=*/true);
    rows.narrow(0, first, inside.size(0)).copy_(found.masked_fill(count.eq(0), -1));
    counts.narrow(0, first, inside.size(0)).copy_(count);
  });
  return {rows.view(shape_per_row(boxes, slots)), counts.view(shape_per_row(boxes))};
}

/// `cells` with -1 in place of each value's occurrences after its first `capacity`.
Tensor without_overflow(const Tensor& cells, int64_t cell_count, int64_t capacity) {
  const auto [order, offsets] = group_by_index_impl(cells, cell_count);
  const Tensor sorted = cells.index_select(0, order);
  const Tensor ranks =
      at::arange(cells.size(0), cells.options()).sub(offsets.index_select(0, sorted));
  return cells.index_copy(0, order.to(at::kLong), sorted.masked_fill(ranks.ge(capacity), -1));
}

/// The pairs of a box and a point in it, by box and then by point, for a chunk of boxes.
struct CellMembers {
  int64_t first_cell;
  int64_t cell_count;
  Tensor rows;   ///< int32
  Tensor cells;  ///< int32, counted from first_cell

  /// The chunk's part of a tensor that has a row for each cell.
  Tensor part_of(const Tensor& all) const { return all.narrow(0, first_cell, cell_count); }
};

template <class Body>
void for_each_chunk_of_cells(const LabelledScene& scene, at::IntArrayRef grid, const Body& body) {
  const int64_t volume = c10::multiply_integers(grid);
  scene.for_each_chunk([&](int64_t first, const Tensor& inside) {
    const Tensor pairs = inside.nonzero();
    const Tensor box = pairs.select(1, 0);
    const Tensor point = pairs.select(1, 1);
    const Tensor cell = cells_in_boxes(scene.points.values.index_select(0, point),
                                       scene.boxes.values.index_select(0, box.add(first)), grid);
    body(CellMembers{.first_cell = first * volume,
                     .cell_count = inside.size(0) * volume,
                     .rows = point.to(at::kInt).contiguous(),
                     .cells = box.mul(volume).add(cell).to(at::kInt)});
  });
}

std::tuple<Tensor, Tensor, Tensor> default_pool_cells(const Tensor& points, const Tensor& boxes,
                                                      const std::optional<Tensor>& point_offsets,
                                                      const std::optional<Tensor>& box_offsets,
                                                      const Tensor& features, at::IntArrayRef grid,
                                                      int64_t capacity, reduce_t reduce) {
  const PooledCells result(boxes, features.scalar_type(),
                           pooling_of(grid, features.size(1), reduce),
                           [&](at::IntArrayRef shape, at::ScalarType dtype) {
                             return features.new_empty(shape, dtype);
                           });
  const LabelledScene scene(points, boxes, point_offsets, box_offsets);
  for_each_chunk_of_cells(scene, grid, [&](const CellMembers& members) {
    const Tensor cells = without_overflow(members.cells, members.cell_count, capacity);
    const auto [order, offsets] = group_by_index_impl(cells, members.cell_count);
    auto [pooled, decisive_pairs] =
        reduce_groups_impl(features.index_select(0, members.rows), cells, order, offsets,
                           /*crowded=*/true, reduce, /*with_winners=*/reduce == MAX);
    const Tensor counts = offsets.diff();
    if (reduce != MAX) {
      const Tensor last_places = offsets.slice(0, 1).sub(1).masked_fill(counts.eq(0), -1);
      decisive_pairs = gather_rows(order, last_places, -1).unsqueeze(1);
    }
    members.part_of(result.pooled).copy_(pooled);
    members.part_of(result.counts).copy_(counts);
    members.part_of(result.decisive_rows)
        .copy_(gather_rows(members.rows, decisive_pairs.flatten(), -1).view_as(decisive_pairs));
  });
  return {result.pooled, result.counts, result.decisive_rows};
}

Tensor default_pool_cells_backward(const Tensor& points, const Tensor& boxes,
                                   const std::optional<Tensor>& point_offsets,
                                   const std::optional<Tensor>& box_offsets, const Tensor& grad,
                                   const Tensor& counts, const Tensor& decisive_rows,
                                   at::IntArrayRef grid, reduce_t reduce) {
  const LabelledScene scene(points, boxes, point_offsets, box_offsets);
  Tensor total = grad.new_zeros({scene.points.size(), grad.size(1)});
  for_each_chunk_of_cells(scene, grid, [&](const CellMembers& members) {
    const auto of_pairs = [&](const Tensor& all) {
      return members.part_of(all).index_select(0, members.cells);
    };
    const Tensor rows = members.rows.unsqueeze(1);
    const Tensor decisive = of_pairs(decisive_rows);
    const Tensor shares =
        (reduce == MEAN ? of_pairs(grad).div(of_pairs(counts).unsqueeze(1)) : of_pairs(grad))
            .where(reduce == MAX ? rows.eq(decisive) : rows.le(decisive), 0);
    const auto [order, offsets] = group_by_index_impl(members.rows, total.size(0));
    total.add_(std::get<0>(reduce_groups_impl(shares, members.rows, order, offsets,
                                              /*crowded=*/true, SUM, /*with_winners=*/false)));
  });
  return total;
}

Tensor default_centre_boxes(const Tensor& boxes) {
  Tensor centred = boxes.clone();
  centred.select(-1, 2).add_(boxes.select(-1, 5).mul(0.5));
  return centred;
}

}  // namespace

}  // namespace voxops::regions

namespace voxops {

VOXOPS_DEFINE_IMPL(centre_boxes_impl, regions::default_centre_boxes);
VOXOPS_DEFINE_IMPL(first_box_impl, regions::default_first_box);
VOXOPS_DEFINE_IMPL(box_mask_impl, regions::default_box_mask);
VOXOPS_DEFINE_IMPL(box_slots_impl, regions::default_box_slots);
VOXOPS_DEFINE_IMPL(pool_cells_impl, regions::default_pool_cells);
VOXOPS_DEFINE_IMPL(pool_cells_backward_impl, regions::default_pool_cells_backward);

}  // namespace voxops
