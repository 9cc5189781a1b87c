#pragma once

// Seeded clouds of awkward kinds, and brute force on them, for the tests of sampling and search.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <random>

#include "support.h"
#include "voxops/ops/common/sample_rows.h"

namespace voxops::test {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array kPositionTypes{at::kFloat, at::kDouble};

enum class CloudKind : uint8_t {
  uniform,
  clusters,   ///< of very different sizes
  lattice,    ///< with many equal distances
  repeated,   ///< each place about eight times
  one_place,  ///< all distances are equal
  line,
  outlier,     ///< a few points so far out that they stretch any grid
  far_away,    ///< in map coordinates, where float32 has coarse steps
  tiny,        ///< squares underflow to denormals and to 0
  overflow,    ///< some squares, and some differences, are infinite
  not_finite,  ///< some rows hold a NaN or an infinity, the first among them
};
inline constexpr std::array kCloudKinds{
    CloudKind::uniform,   CloudKind::clusters, CloudKind::lattice,   CloudKind::repeated,
    CloudKind::one_place, CloudKind::line,     CloudKind::outlier,   CloudKind::far_away,
    CloudKind::tiny,      CloudKind::overflow, CloudKind::not_finite};

/// One coordinate, from a number in [0, 1) of its own and one that its row shares.
inline double coordinate_of(CloudKind kind, bool is_double, int column, double own, double shared) {
  switch (kind) {
    case CloudKind::clusters:
      return std::floor(shared * 5) + own * std::pow(0.1, std::floor(shared * 5));
    case CloudKind::lattice:
      return std::floor(own * 12) / 8;
    case CloudKind::repeated:
      return std::fmod(shared * (37 + 64 * column), 1);
    case CloudKind::one_place:
      return 0.3;
    case CloudKind::line:
      return column == 1 ? 0.5 : shared;
    case CloudKind::outlier:
      return shared < 0.002 ? (own - 0.5) * 1e9 : own;
    case CloudKind::far_away:
      return 4e6 + 8 * own;
    case CloudKind::tiny:
      return own * (is_double ? 1e-160 : 1e-21);
    case CloudKind::overflow:
      return shared < 0.3 ? (2 * own - 1) * (is_double ? 1.7e308 : 3.4e38) : own;
    case CloudKind::not_finite:
      return shared < 0.2 && own < 0.5 ? std::array{kNan, kInfinity, -kInfinity}[int(own * 6)]
                                       : own;
    default:
      return own;
  }
}

/// A matrix of positions on the device, with its values on the host.
class Cloud {
 public:
  Cloud(CloudKind kind, int rows, int columns, at::ScalarType dtype, unsigned seed)
      : columns_(columns), is_double_(dtype == at::kDouble) {
    std::mt19937_64 bits(seed);
    const auto draw = [&] { return std::ldexp(static_cast<double>(bits() >> 11), -53); };
    const double places = 1 + std::floor(rows / 8.0);
    for (int row = 0; row < rows; ++row) {
      const double shared =
          kind == CloudKind::repeated ? std::floor(draw() * places) / places : draw();
      for (int column = 0; column < columns; ++column) {
        values_.push_back(coordinate_of(kind, is_double_, column, draw(), shared));
      }
    }
    if (kind == CloudKind::not_finite && rows > 0) {
      values_[columns - 1] = kNan;
    }
    tensor_ = make(values_, dtype, columns);
    values_ = reals(tensor_);
  }

  int rows() const { return static_cast<int>(tensor_.size(0)); }

  /// An unaligned copy, as [rows, columns].
  at::Tensor matrix() const { return unaligned(tensor_); }

  /// The same as a dense batch of `samples`.
  at::Tensor batch(int samples) const {
    return matrix().view({samples, rows() / samples, columns_});
  }

  bool is_finite(int row) const { return squared_distance(row, *this, row) == 0; }

  /// By the formula of distance.h, in the cloud's precision.
  double squared_distance(int row, const Cloud& other, int other_row) const {
    const double* mine = values_.data() + int64_t{row} * columns_;
    const double* theirs = other.values_.data() + int64_t{other_row} * columns_;
    return is_double_ ? sum_of_squares<double>(mine, theirs) : sum_of_squares<float>(mine, theirs);
  }

  double squared(double radius) const {
    const auto rounded = static_cast<float>(radius);
    return is_double_ ? radius * radius : rounded * rounded;
  }

 private:
  template <class Real>
  Real sum_of_squares(const double* first, const double* second) const {
    Real sum = 0;
    for (int column = 0; column < columns_; ++column) {
      const Real difference = static_cast<Real>(first[column]) - static_cast<Real>(second[column]);
      sum += difference * difference;
    }
    return sum;
  }

  int columns_;
  bool is_double_;
  Reals values_;
  at::Tensor tensor_;
};

/// How the rows of a test's cloud are divided into samples.
struct Division {
  int rows;
  std::vector<int32_t> starts;
  bool is_stacked;

  static Division dense(int samples, int each) {
    Division division{.rows = samples * each, .starts = {}, .is_stacked = false};
    for (int sample = 0; sample <= samples; ++sample) {
      division.starts.push_back(sample * each);
    }
    return division;
  }

  static Division stacked(int rows, std::vector<int32_t> offsets) {
    return {.rows = rows, .starts = std::move(offsets), .is_stacked = true};
  }

  int samples() const { return static_cast<int>(starts.size()) - 1; }

  RowSpan of(int sample) const {
    return {.begin = std::clamp(starts[sample], 0, rows),
            .end = std::clamp(starts[sample + 1], 0, rows)};
  }

  /// The number that results give to `row` of `sample`.
  int index_of(int row, int sample) const { return is_stacked ? row : row - starts[sample]; }

  std::optional<at::Tensor> offsets() const {
    if (!is_stacked) {
      return std::nullopt;
    }
    return unaligned(make(Reals(starts.begin(), starts.end()), at::kInt));
  }

  at::Tensor batch_of(const Cloud& cloud) const {
    return is_stacked ? cloud.matrix() : cloud.batch(samples());
  }
};

/// Like EXPECT_EQ, but names the first place at which two long lists differ.
template <class T>
testing::AssertionResult same_lists(const std::vector<T>& got, const std::vector<T>& want) {
  if (got.size() != want.size()) {
    return testing::AssertionFailure() << got.size() << " entries, expected " << want.size();
  }
  const auto [here, there] = std::ranges::mismatch(got, want);
  if (here == got.end()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "entry " << here - got.begin() << " of " << got.size()
                                     << " is " << *here << ", expected " << *there;
}

/// Whether every entry of `result` is -1 or one of so many `rows`.
inline bool holds_rows_or_gaps(const at::Tensor& result, int rows) {
  return std::ranges::all_of(ints(result), [&](int64_t row) { return row >= -1 && row < rows; });
}

/// Offsets that descend, overlap and leave the range, for a stack of `rows`.
inline std::vector<Division> senseless_divisions(int rows) {
  return {Division::stacked(rows, {rows, rows / 2, rows / 4, 1, 0}),
          Division::stacked(rows, {0, rows, 0, rows, 0}),
          Division::stacked(rows, {INT32_MIN, INT32_MAX, -1, rows - 1, rows / 3}),
          Division::stacked(rows, {0, rows / 4, rows / 2, rows - 1, rows})};
}

}  // namespace voxops::test
