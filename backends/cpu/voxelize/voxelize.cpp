#include <algorithm>
#include <cstring>
#include <ranges>
#include <span>
#include <vector>

#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/row_numbering.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/voxelize/voxelize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Writes each point's z, y and x cell to the last three of `kWidth` columns.
template <int kWidth>
void locate_points(const Tensor& points, const VoxelGrid& grid, int32_t* cells) {
  with_float(points.scalar_type(), [&]<class T>(T) {
    const T* data = points.const_data_ptr<T>();
    const int64_t columns = points.size(1);
    Chunks(points.size(0)).for_each([&](Chunk chunk) {
      vectorized([=] {
        // Separate x, y and z arrays let the divisions run many at a time.
        constexpr int kStrip = 64;
        Real<T> xyz[3][kStrip];
        for (int64_t begin = chunk.begin; begin < chunk.end; begin += kStrip) {
          const int64_t length = std::min<int64_t>(kStrip, chunk.end - begin);
          for (int64_t i = 0; i < length; ++i) {
            for (int axis = 0; axis < 3; ++axis) {
              xyz[axis][i] = data[(begin + i) * columns + axis];
            }
          }
          int32_t* strip = cells + begin * kWidth;
          for (int64_t i = 0; i < length; ++i) {
            if constexpr (kWidth == 4) {
              strip[i * kWidth] = 0;
            }
            grid.locate(xyz[0][i], xyz[1][i], xyz[2][i], strip + i * kWidth + kWidth - 3);
          }
        }
      });
    });
  });
}

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signature.
void dynamic_voxelize_forward(const Tensor& points, Tensor& coors, std::vector<float> voxel_size,
                              std::vector<float> coors_range, int /*NDim*/) {
  locate_points<3>(points, make_voxel_grid("dynamic_voxelize", voxel_size, coors_range),
                   coors.mutable_data_ptr<int32_t>());
}
// NOLINTEND(performance-unnecessary-value-param)

/// Calls body(sample, begin, end) for strips of at most `length` points, which cover `chunk` and
/// each lie in one sample.
template <class Body>
void for_each_strip_in(Chunk chunk, const Samples& samples, int length, const Body& body) {
  for (int begin = chunk.begin, sample = samples.holding(begin); begin < chunk.end; ++sample) {
    for (const int last = std::min(samples.start_of(sample + 1), chunk.end); begin < last;) {
      const int end = begin + std::min(length, last - begin);
      body(sample, begin, end);
      begin = end;
    }
  }
}

/// Writes the slots of the voxels.
class SlotWriter {
 public:
  SlotWriter(const Tensor& points, const Tensor& voxels)
      : points_(points.const_data_ptr()),
        slots_(voxels.mutable_data_ptr()),
        dtype_(points.scalar_type()),
        width_(points.size(1)),
        voxel_bytes_(voxels.size(1) * width_ * points.element_size()) {}

  int64_t voxel_bytes() const { return voxel_bytes_; }

  void clear_voxels(int begin, int end) const {
    if (begin < end) {
      std::memset(static_cast<std::byte*>(slots_) + begin * voxel_bytes_, 0,
                  (end - begin) * voxel_bytes_);
    }
  }

  /// Copies each of these points that has a slot.
  template <class Points>
  void copy(const Points& points, const int32_t* slot_of) const {
    with_float(dtype_, [&]<class T>(T) {
      with_width(width_, [&, from = static_cast<const T*>(points_),
                          to = static_cast<T*>(slots_)](auto width) {
        for (const int64_t point : points) {
          if (const int64_t slot = slot_of[point]; slot >= 0) {
            std::memcpy(to + slot * width, from + point * width, width * sizeof(T));
          }
        }
      });
    });
  }

 private:
  const void* points_;
  void* slots_;
  at::ScalarType dtype_;
  int64_t width_;
  int64_t voxel_bytes_;
};

/// Gives each voxel its number, and each point its slot.
class SlotAssigner {
 public:
  /// `cells` is [N, 4].
  SlotAssigner(const int32_t* cells, const Samples& samples, int max_points, int max_voxels)
      : cells_(cells),
        samples_(samples),
        max_points_(max_points),
        numbering_(cells, samples.points, /*width=*/4, /*skip_negative=*/true),
        kept_before_(samples.count + 1) {
    for (int sample = 0; sample < samples.count; ++sample) {
      const int found = found_before(sample + 1) - found_before(sample);
      kept_before_[sample + 1] = kept_before_[sample] + std::min(found, max_voxels);
    }
  }

  int voxels() const { return kept_before_.back(); }

  /// A point's place in its voxel depends on all the points before it. Each chunk serves the voxels
  /// that begin in it, and leaves its other points, which in a scan are few, for one thread.
  /// Until then, such a latecomer has the complement of its voxel in place of a slot.
  template <class Width>
  void assign(Width coord_columns, int32_t* coords, int32_t* counts, int32_t* slot_of,
              const SlotWriter& writer) const {
    const Chunks chunks(samples_.points, /*cost=*/4 + writer.voxel_bytes() / 16);
    // The voxels that begin in a strip are cleared and filled while they are in the cache.
    const auto strip = static_cast<int>(kStripBytes / writer.voxel_bytes() + 1);
    const Buffer<int32_t> latecomers(samples_.points);
    std::vector<std::span<int32_t>> latecomers_of(chunks.count());
    const auto take_slot = [=, max_points = max_points_](int point, int voxel, int place) {
      counts[voxel] = std::min(place + 1, max_points);
      slot_of[point] = select(place < max_points, voxel * max_points + place, -1);
    };
    chunks.for_each([&](Chunk chunk) {
      int32_t* late = latecomers.data() + chunk.begin;
      for_each_strip_in(chunk, samples_, strip, [=, this, &late](int sample, int begin, int end) {
        const int skipped = found_before(sample) - kept_before_[sample];
        const int kept_end = kept_before_[sample + 1];
        for (int point = begin; point < end; ++point) {
          const int first = numbering_.first_of(point);
          const int voxel = numbering_.distinct_before(first) - skipped;
          if (first > point || voxel >= kept_end) {
            slot_of[point] = -1;
          } else if (first < chunk.begin) {
            slot_of[point] = ~voxel;
            *late++ = point;
          } else {
            take_slot(point, voxel, select(first == point, 0, counts[voxel]));
            std::memcpy(coords + int64_t{voxel} * coord_columns,
                        cells_ + int64_t{4} * (point + 1) - coord_columns,
                        coord_columns * sizeof(int32_t));
          }
        }
        writer.clear_voxels(numbering_.distinct_before(begin) - skipped,
                            std::min(numbering_.distinct_before(end) - skipped, kept_end));
        writer.copy(std::views::iota(begin, end), slot_of);
      });
      latecomers_of[chunk.number] = {latecomers.data() + chunk.begin, late};
    });
    for (const std::span<int32_t> points : latecomers_of) {
      for (const int point : points) {
        const int voxel = ~slot_of[point];
        take_slot(point, voxel, counts[voxel]);
      }
    }
    chunks.for_each([&](Chunk chunk) { writer.copy(latecomers_of[chunk.number], slot_of); });
  }

 private:
  static constexpr int64_t kStripBytes = 128 << 10;

  int found_before(int sample) const {
    return numbering_.distinct_before(samples_.start_of(sample));
  }

  const int32_t* cells_;
  Samples samples_;
  int max_points_;
  RowNumbering numbering_;
  std::vector<int> kept_before_;
};

std::tuple<Tensor, Tensor, Tensor, Tensor> hard_voxelize_batch(
    const Tensor& points, const std::optional<Tensor>& sample_offsets, const VoxelGrid& grid,
    int max_points, int max_voxels) {
  const Samples samples = samples_of(points, sample_offsets);
  const int count = samples.points;
  const Buffer<int32_t> cell_buffer(int64_t{4} * count);
  int32_t* cells = cell_buffer.data();
  locate_points<4>(points, grid, cells);
  if (sample_offsets) {
    Chunks(count, /*cost=*/1).for_each([&](Chunk chunk) {
      for_each_strip_in(chunk, samples, /*length=*/count,
                        [=](int sample, int64_t begin, int64_t end) {
                          for (int64_t row = begin; row < end; ++row) {
                            cells[4 * row] = sample;
                          }
                        });
    });
  }

  const SlotAssigner assigner(cells, samples, max_points, max_voxels);
  check_slot_count(assigner.voxels(), max_points);

  const Tensor voxels =
      allocate({assigner.voxels(), max_points, points.size(1)}, points.scalar_type());
  const Tensor coords = allocate({assigner.voxels(), sample_offsets ? 4 : 3}, at::kInt);
  const Tensor counts = allocate({assigner.voxels()}, at::kInt);
  const Tensor point_to_slot = allocate({count}, at::kInt);
  int32_t* slot_of = point_to_slot.mutable_data_ptr<int32_t>();
  with_width(coords.size(1), [&](auto columns) {
    assigner.assign(columns, coords.mutable_data_ptr<int32_t>(), counts.mutable_data_ptr<int32_t>(),
                    slot_of, SlotWriter(points, voxels));
  });
  return {voxels, coords, counts, point_to_slot};
}

}  // namespace

REGISTER_DEVICE_IMPL(dynamic_voxelize_forward_impl, CPU, Threaded<dynamic_voxelize_forward>::run);
REGISTER_DEVICE_IMPL(hard_voxelize_batch_impl, CPU, Threaded<hard_voxelize_batch>::run);
REGISTER_DEVICE_IMPL(hard_voxelize_forward_impl, CPU, hard_voxelize_forward_by_batch);

}  // namespace voxops::cpu
