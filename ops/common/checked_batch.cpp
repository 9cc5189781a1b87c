#include "voxops/ops/common/checked_batch.h"

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/row_counts.h"

namespace voxops::detail {

void check_batch_rows(const char* op, const char* name, const at::Tensor& rows, int64_t least,
                      int64_t most) {
  const Argument argument(op, name, rows);
  const auto width = [&] {
    return least == most ? c10::str(least) : c10::str(least, " to ", most);
  };
  const bool has_rank = rows.dim() == 2 || rows.dim() == 3;
  TORCH_CHECK(has_rank && rows.sym_size(-1) >= least && rows.sym_size(-1) <= most, op, ": ", name,
              " must have shape [rows, ", width(), "] or [batch, rows, ", width(), "], got ",
              rows.sym_sizes());
  // A symbolic size is checked when the operator runs.
  const auto known = [&](int64_t axis) { return rows.sym_size(axis).maybe_as_int().value_or(0); };
  const int64_t samples = rows.dim() == 3 ? known(0) : 1;
  TORCH_CHECK(samples <= kMaxRows && known(-2) <= most_rows_for_each(samples), op, ": ", name,
              " must have at most ", kMaxRows, " rows in all, got shape ", rows.sym_sizes());
  argument.floating();
}

void check_same_batch(const char* op, const at::Tensor& points, const char* other_name,
                      const at::Tensor& other) {
  const Argument positions(op, "points", points);
  const Argument others(op, other_name, other);
  others.dims(points.dim()).same_device(positions);
  if (points.dim() == 3) {
    others.same_rows(positions);
  }
}

at::ScalarType position_dtype(const at::Tensor& first, const at::Tensor& second) {
  const bool is_double = first.scalar_type() == at::kDouble || second.scalar_type() == at::kDouble;
  return is_double ? at::kDouble : at::kFloat;
}

CheckedBatch checked_batch(const char* op, const BatchArgument& given, at::ScalarType dtype) {
  const auto converted = [&] {
    return (given.rows.scalar_type() == dtype ? given.rows : given.rows.to(dtype)).contiguous();
  };
  if (!given.offsets) {
    return {.rows = given.rows.dim() == 2 ? converted().unsqueeze(0) : converted(), .offsets = {}};
  }
  TORCH_CHECK(given.rows.dim() == 2, op, ": with offsets, ", given.name, " must have shape [rows, ",
              given.rows.size(-1), "], got ", given.rows.sizes());
  Argument(op, given.offsets_name, *given.offsets)
      .dims(1)
      .dtype(at::kInt)
      .same_device(Argument(op, given.name, given.rows));
  TORCH_CHECK(given.offsets->size(0) > 0, op, ": ", given.offsets_name, " must not be empty");
  return {.rows = converted(), .offsets = given.offsets->contiguous()};
}

std::pair<CheckedBatch, CheckedBatch> checked_batches(const char* op, const BatchArgument& first,
                                                      const BatchArgument& second) {
  TORCH_CHECK(first.offsets.has_value() == second.offsets.has_value(), op, ": ", first.offsets_name,
              " and ", second.offsets_name, " must be given together");
  const at::ScalarType dtype = position_dtype(first.rows, second.rows);
  std::pair batches{checked_batch(op, first, dtype), checked_batch(op, second, dtype)};
  if (first.offsets && second.offsets) {
    Argument(op, second.offsets_name, *second.offsets)
        .same_rows(Argument(op, first.offsets_name, *first.offsets));
  }
  return batches;
}

}  // namespace voxops::detail
