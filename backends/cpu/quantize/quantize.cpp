#include <algorithm>
#include <atomic>

#include "support/distinct_rows.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/quantize/cell.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Returns whether every cell fits.
template <class T, class Coord>
bool floor_points(const T* points, int64_t count, at::ArrayRef<double> voxel_size, Coord* cells) {
  // The sizes repeat along a strip of many rows, so that one flat loop serves any width.
  constexpr int64_t kStripRows = 32;
  const auto columns = static_cast<int64_t>(voxel_size.size());
  Real<T> sizes[kStripRows * kMaxColumns];
  for (int64_t i = 0; i < kStripRows * columns; ++i) {
    sizes[i] = static_cast<Real<T>>(voxel_size[i % columns]);
  }
  std::atomic<bool> all_fit = true;
  Chunks(count, columns).for_each([&](Chunk chunk) {
    vectorized([&] {
      int misfits = 0;
      for (int64_t row = chunk.begin; row < chunk.end; row += kStripRows) {
        const int64_t length = std::min(kStripRows, chunk.end - row) * columns;
        const T* positions = points + row * columns;
        Coord* strip = cells + row * columns;
        for (int64_t i = 0; i < length; ++i) {
          misfits |=
              static_cast<int>(!floor_to_cell<Coord, Real<T>>(positions[i], sizes[i], strip[i]));
        }
      }
      if (misfits != 0) {
        all_fit = false;
      }
    });
  });
  return all_fit;
}

std::tuple<Tensor, Tensor, Tensor> quantize_points(const Tensor& points,
                                                   at::ArrayRef<double> voxel_size,
                                                   at::ScalarType coord_dtype) {
  return with_index(coord_dtype, [&]<class Coord>(Coord) -> std::tuple<Tensor, Tensor, Tensor> {
    const Tensor cells = allocate(points.sizes(), coord_dtype);
    const bool all_fit = with_float(points.scalar_type(), [&]<class T>(T) {
      return floor_points(points.const_data_ptr<T>(), points.size(0), voxel_size,
                          cells.mutable_data_ptr<Coord>());
    });
    if (!all_fit) {
      fail_point_out_of_range(coord_dtype);
    }
    auto [index, inverse] = unique_rows(cells);
    return {select_rows(cells, index), index, inverse};
  });
}

Tensor voxel_labels(const Tensor& labels, const Tensor& index, const Tensor& inverse,
                    int64_t ignore_label) {
  const auto points = static_cast<uint64_t>(labels.size(0));
  const auto voxels = static_cast<uint64_t>(index.size(0));
  Tensor result = allocate({index.size(0)}, at::kLong);
  const int64_t* label_of = labels.const_data_ptr<int64_t>();
  int64_t* shared_label = result.mutable_data_ptr<int64_t>();

  Chunks(index.size(0), /*cost=*/1)
      .for_each([=, index = index.const_data_ptr<int64_t>()](Chunk chunk) {
        for (int voxel = chunk.begin; voxel < chunk.end; ++voxel) {
          const auto first = static_cast<uint64_t>(index[voxel]);
          shared_label[voxel] = first < points ? label_of[first] : ignore_label;
        }
      });
  Chunks(labels.size(0), /*cost=*/2)
      .for_each([=, inverse = inverse.const_data_ptr<int64_t>()](Chunk chunk) {
        for (int point = chunk.begin; point < chunk.end; ++point) {
          if (const auto voxel = static_cast<uint64_t>(inverse[point]); voxel < voxels) {
            const std::atomic_ref label(shared_label[voxel]);
            const int64_t seen = label.load(std::memory_order_relaxed);
            if (seen != label_of[point] && seen != ignore_label) {
              label.store(ignore_label, std::memory_order_relaxed);
            }
          }
        }
      });
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(unique_rows_impl, CPU, Threaded<unique_rows>::run);
REGISTER_DEVICE_IMPL(quantize_points_impl, CPU, Threaded<quantize_points>::run);
REGISTER_DEVICE_IMPL(voxel_labels_impl, CPU, Threaded<voxel_labels>::run);

}  // namespace voxops::cpu
