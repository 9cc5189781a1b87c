// Unique rows, voxelization and scatter.

#include <algorithm>
#include <array>
#include <map>

#include "host.h"

namespace vendor {
namespace {

std::tuple<Tensor, Tensor> unique_rows(const Tensor& rows) {
  const Ints values(rows);
  std::map<Row, int64_t> numbers;
  Row index;
  Row inverse;
  for (int64_t row = 0; row < values.rows(); ++row) {
    const auto [entry, is_new] = numbers.emplace(values.row(row), index.size());
    if (is_new) {
      index.push_back(row);
    }
    inverse.push_back(entry->second);
  }
  return {at::tensor(index).to(rows.device()), at::tensor(inverse).to(rows.device())};
}

Ints cells_of(const Tensor& points, const voxops::VoxelGrid& grid) {
  const Reals positions(points);
  Ints cells(points.size(0), 3);
  for (int64_t row = 0; row < positions.rows(); ++row) {
    const double* xyz = positions[row];
    std::array<int32_t, 3> zyx{};
    if (points.scalar_type() == at::kDouble) {
      grid.locate<double>(xyz[0], xyz[1], xyz[2], zyx.data());
    } else {
      grid.locate<float>(xyz[0], xyz[1], xyz[2], zyx.data());
    }
    std::ranges::copy(zyx, cells[row]);
  }
  return cells;
}

// NOLINTBEGIN(performance-unnecessary-value-param): the `_impl` sets the signature.
void dynamic_voxelize(const Tensor& points, Tensor& coors, std::vector<float> voxel_size,
                      std::vector<float> coors_range, int /*NDim*/) {
  cells_of(points, voxops::make_voxel_grid("vendor", voxel_size, coors_range)).store(coors);
}

int hard_voxelize(const Tensor& points, Tensor& voxels, Tensor& coors, Tensor& points_per_voxel,
                  std::vector<float> voxel_size, std::vector<float> coors_range, int max_points,
                  int max_voxels, int /*NDim*/) {
  const Ints cells = cells_of(points, voxops::make_voxel_grid("vendor", voxel_size, coors_range));
  const Reals values(points);
  const Reals slots(voxels);
  const Ints voxel_cells(coors);
  const Ints counts(points_per_voxel);
  std::map<Row, int64_t> numbers;
  for (int64_t row = 0; row < cells.rows(); ++row) {
    const Row cell = cells.row(row);
    if (cell[0] < 0 || (std::ssize(numbers) == max_voxels && !numbers.contains(cell))) {
      continue;
    }
    const int64_t voxel = numbers.emplace(cell, numbers.size()).first->second;
    std::ranges::copy(cell, voxel_cells[voxel]);
    if (int64_t& count = *counts[voxel]; count < max_points) {
      std::ranges::copy(values.row(row), slots[voxel] + count * values.columns());
      ++count;
    }
  }
  slots.store(voxels);
  voxel_cells.store(coors);
  counts.store(points_per_voxel);
  return static_cast<int>(numbers.size());
}
// NOLINTEND(performance-unnecessary-value-param)

double reduce_channel(const Reals& values, const Row& rows, int64_t channel,
                      voxops::reduce_t reduce) {
  double sum = 0;
  double maximum = values[rows[0]][channel];
  for (const int64_t row : rows) {
    const double value = values[row][channel];
    sum += value;
    maximum = voxops::beats(value, maximum) ? value : maximum;
  }
  return reduce == voxops::MAX ? maximum : sum / (reduce == voxops::MEAN ? rows.size() : 1);
}

std::vector<Tensor> scatter(const Tensor& feats, const Tensor& coors, voxops::reduce_t reduce) {
  const Reals values(feats);
  const Ints cells(coors);
  std::map<Row, Row> members;
  for (int64_t row = 0; row < cells.rows(); ++row) {
    if (std::ranges::min(cells.row(row)) >= 0) {
      members[cells.row(row)].push_back(row);
    }
  }
  const Reals reduced(std::ssize(members), values.columns());
  const Ints voxel_cells(std::ssize(members), cells.columns());
  std::vector<int32_t> voxel_of(cells.rows(), -1);
  std::vector<int32_t> counts;
  for (const auto& [cell, rows] : members) {
    const auto voxel = static_cast<int32_t>(counts.size());
    counts.push_back(static_cast<int32_t>(rows.size()));
    std::ranges::copy(cell, voxel_cells[voxel]);
    for (const int64_t row : rows) {
      voxel_of[row] = voxel;
    }
    for (int64_t channel = 0; channel < values.columns(); ++channel) {
      reduced[voxel][channel] = reduce_channel(values, rows, channel, reduce);
    }
  }
  return {reduced.as(feats.options()), voxel_cells.as(coors.options()),
          at::tensor(voxel_of).to(coors.device()), at::tensor(counts).to(coors.device())};
}

void scatter_backward(Tensor& grad_feats, const Tensor& grad_reduced_feats, const Tensor& feats,
                      const Tensor& reduced_feats, const Tensor& coors_idx,
                      const Tensor& reduce_count, voxops::reduce_t reduce) {
  const Reals upstream(grad_reduced_feats);
  const Reals values(feats);
  const Reals maxima(reduced_feats);
  const Ints voxel_of(coors_idx);
  const Ints counts(reduce_count);
  const Reals result(values.rows(), values.columns());
  for (int64_t row = 0; row < values.rows(); ++row) {
    const int64_t voxel = *voxel_of[row];
    for (int64_t channel = 0; voxel >= 0 && channel < values.columns(); ++channel) {
      double& grad = upstream[voxel][channel];
      if (reduce != voxops::MAX) {
        result[row][channel] = grad / (reduce == voxops::MEAN ? *counts[voxel] : 1);
      } else if (!voxops::beats(maxima[voxel][channel], values[row][channel])) {
        result[row][channel] = std::exchange(grad, 0);  // The first of a tie takes it all.
      }
    }
  }
  result.store(grad_feats);
}

}  // namespace

REGISTER_DEVICE_IMPL(unique_rows_impl, PrivateUse1, unique_rows);
REGISTER_DEVICE_IMPL(dynamic_voxelize_forward_impl, PrivateUse1, dynamic_voxelize);
REGISTER_DEVICE_IMPL(hard_voxelize_forward_impl, PrivateUse1, hard_voxelize);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_forward_impl, PrivateUse1, scatter);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_backward_impl, PrivateUse1, scatter_backward);

}  // namespace vendor
