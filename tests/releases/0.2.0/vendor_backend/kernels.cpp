// A vendor's backend for any device, whose "hardware" is plain loops on the host. It replaces the
// defaults of some `_impl`s that are new since 0.1.0, with the formulas that their contracts name.
// It has no required kernel, so it runs beside the portable backend.

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <voxops/ops/boxes/gradient_formula.h>
#include <voxops/ops/impls.h>

namespace vendor {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
namespace box_math = voxops::box_math;

/// The rows of a batch in either form, copied to the host.
class HostBatch {
 public:
  explicit HostBatch(const Tensor& rows, const OptionalTensor& offsets = {})
      : rows_(rows.cpu()), offsets_(offsets ? OptionalTensor(offsets->cpu()) : std::nullopt) {}

  int columns() const { return static_cast<int>(rows_.size(-1)); }
  voxops::SampleRows samples() const { return voxops::view_samples(rows_, offsets_); }

  template <class Real>
  const Real* row(int64_t row) const {
    return rows_.const_data_ptr<Real>() + row * columns();
  }

 private:
  Tensor rows_;
  OptionalTensor offsets_;
};

/// Calls body(row, other, index) for each pair of rows that share a sample, in ascending order.
/// `index` is what a result calls the row `other`.
template <class Body>
void for_each_pair(const HostBatch& batch, const HostBatch& others, const Body& body) {
  for (int sample = 0; sample < batch.samples().samples; ++sample) {
    const voxops::RowSpan rows = batch.samples().of(sample);
    const voxops::RowSpan other_rows = others.samples().of(sample);
    const int zero = others.samples().zero_of(sample);
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int other = other_rows.begin; other < other_rows.end; ++other) {
        body(row, other, other - zero);
      }
    }
  }
}

template <class Real>
box_math::Box<Real> box_at(const HostBatch& boxes, int64_t row) {
  return box_math::load_box(boxes.row<Real>(row), boxes.columns());
}

Tensor pairwise_overlap(const Tensor& first, const Tensor& second, voxops::OverlapMode mode) {
  const HostBatch firsts(first);
  const HostBatch seconds(second);
  const Tensor overlaps = at::zeros({first.size(0), second.size(0)}, first.scalar_type());
  voxops::with_real_of(first, [&]<class Real>(Real) {
    Real* next = overlaps.data_ptr<Real>();
    for (int64_t row = 0; row < first.size(0); ++row) {
      for (int64_t other = 0; other < second.size(0); ++other) {
        *next++ = box_math::overlap(box_at<Real>(firsts, row), box_at<Real>(seconds, other), mode);
      }
    }
  });
  return overlaps.to(first.device());
}

Tensor aligned_overlap(const Tensor& first, const Tensor& second, voxops::OverlapMode mode) {
  const HostBatch firsts(first);
  const HostBatch seconds(second);
  const Tensor overlaps = at::zeros({first.size(0)}, first.scalar_type());
  voxops::with_real_of(first, [&]<class Real>(Real) {
    for (int64_t row = 0; row < first.size(0); ++row) {
      overlaps.data_ptr<Real>()[row] =
          box_math::overlap(box_at<Real>(firsts, row), box_at<Real>(seconds, row), mode);
    }
  });
  return overlaps.to(first.device());
}

std::tuple<Tensor, Tensor> aligned_overlap_backward(const Tensor& grad, const Tensor& first,
                                                    const Tensor& second,
                                                    voxops::OverlapMode mode) {
  const Tensor upstream = grad.cpu();
  const HostBatch firsts(first);
  const HostBatch seconds(second);
  const int width = firsts.columns();
  const Tensor of_first = at::zeros(first.sizes(), first.scalar_type());
  const Tensor of_second = at::zeros(first.sizes(), first.scalar_type());
  voxops::with_real_of(first, [&]<class Real>(Real) {
    for (int64_t row = 0; row < first.size(0); ++row) {
      const auto gradients =
          box_math::overlap_gradients(box_at<Real>(firsts, row), box_at<Real>(seconds, row), mode,
                                      upstream.const_data_ptr<Real>()[row]);
      box_math::store_columns(gradients.first, of_first.data_ptr<Real>() + row * width, width);
      box_math::store_columns(gradients.second, of_second.data_ptr<Real>() + row * width, width);
    }
  });
  return {of_first.to(first.device()), of_second.to(first.device())};
}

Tensor first_box(const Tensor& points, const Tensor& boxes, const OptionalTensor& point_offsets,
                 const OptionalTensor& box_offsets) {
  const HostBatch cloud(points, point_offsets);
  const HostBatch regions(boxes, box_offsets);
  const Tensor result = at::full(voxops::shape_per_row(points), -1, at::kInt);
  int32_t* found = result.data_ptr<int32_t>();
  voxops::with_real_of(points, [&]<class Real>(Real) {
    for_each_pair(cloud, regions, [&](int point, int box, int index) {
      const auto frame = voxops::regions::BoxFrame<Real>::of(regions.row<Real>(box));
      const Real* xyz = cloud.row<Real>(point);
      if (found[point] < 0 && frame.holds({xyz[0], xyz[1], xyz[2]})) {
        found[point] = index;
      }
    });
  });
  return result.to(points.device());
}

Tensor ball_query(const Tensor& points, const Tensor& queries, const OptionalTensor& point_offsets,
                  const OptionalTensor& query_offsets, double min_radius, double radius,
                  int64_t k) {
  const HostBatch cloud(points, point_offsets);
  const HostBatch centres(queries, query_offsets);
  const Tensor result = at::full(voxops::shape_per_row(queries, k), -1, at::kInt);
  std::vector<int64_t> counts(centres.samples().rows);
  voxops::with_real_of(points, [&]<class Real>(Real) {
    const auto shell = voxops::points::Shell<Real>::of(min_radius, radius);
    for_each_pair(centres, cloud, [&](int query, int point, int index) {
      const Real* centre = centres.row<Real>(query);
      const Real* position = cloud.row<Real>(point);
      Real squared = 0;
      for (int column = 0; column < cloud.columns(); ++column) {
        const Real difference = centre[column] - position[column];
        squared += difference * difference;
      }
      if (counts[query] < k && shell.holds(squared)) {
        result.data_ptr<int32_t>()[query * k + counts[query]++] = index;
      }
    });
  });
  return result.to(points.device());
}

Tensor to_dense(const Tensor& features, const Tensor& coords, const voxops::DenseGrid& grid) {
  const Tensor values = features.cpu();
  const HostBatch rows(coords);
  const int64_t samples = grid.size[0];
  const int64_t channels = features.size(1);
  const Tensor cells = at::zeros({samples * grid.plane(), channels}, features.scalar_type());
  for (int64_t row = 0; row < coords.size(0); ++row) {
    if (const int64_t cell = grid.cell_of(rows.row<int32_t>(row)); cell >= 0) {
      cells[cell].copy_(values[row]);
    }
  }
  const Tensor planes = cells.view({samples, grid.plane(), channels});
  const Tensor dense = grid.channels_first ? planes.mT().contiguous() : planes;
  return dense.view(voxops::shape_of(grid, channels)).to(features.device());
}

}  // namespace

REGISTER_PORTABLE_IMPL(pairwise_overlap_impl, pairwise_overlap);
REGISTER_PORTABLE_IMPL(aligned_overlap_impl, aligned_overlap);
REGISTER_PORTABLE_IMPL(aligned_overlap_backward_impl, aligned_overlap_backward);
REGISTER_PORTABLE_IMPL(first_box_impl, first_box);
REGISTER_PORTABLE_IMPL(ball_query_impl, ball_query);
REGISTER_PORTABLE_IMPL(to_dense_impl, to_dense);

}  // namespace vendor
