#include "voxops/ops/coordinates/kernel_region.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace voxops {
namespace {

void check_positive(const char* name, c10::IntArrayRef values) {
  const auto valid = [](int64_t value) { return value >= 1 && value <= INT32_MAX; };
  TORCH_CHECK(!values.empty() && std::ranges::all_of(values, valid), name,
              " must hold values from 1 to 2^31 - 1, got ", values);
}

bool all_odd(const Axes& sides) {
  return std::ranges::all_of(sides, [](int64_t side) { return side % 2 != 0; });
}

}  // namespace

Axes per_axis(const char* name, c10::IntArrayRef values, int64_t dimension) {
  check_positive(name, values);
  TORCH_CHECK(values.size() == 1 || std::ssize(values) == dimension, name, " must hold 1 or ",
              dimension, " values, got ", values);
  return values.size() == 1 ? Axes(dimension, values[0]) : values.vec();
}

KernelRegion::KernelRegion(Kind kind, Axes size, std::vector<Axes> steps, Axes dilation)
    : kind_(kind),
      size_(std::move(size)),
      steps_(std::move(steps)),
      dilation_(std::move(dilation)) {
  if (kind != Kind::custom) {
    check_positive("kernel_size", size_);
  }
  check_positive("dilation", dilation_);
}

KernelRegion KernelRegion::cube(Axes size, Axes dilation) {
  return {Kind::cube, std::move(size), {}, std::move(dilation)};
}

KernelRegion KernelRegion::cross(Axes size, Axes dilation) {
  TORCH_CHECK(all_odd(size), "kernel_size must be odd for a cross, got ", c10::IntArrayRef(size));
  return {Kind::cross, std::move(size), {}, std::move(dilation)};
}

KernelRegion KernelRegion::custom(std::vector<Axes> steps, Axes dilation) {
  const auto fits = [&](const Axes& row) { return !row.empty() && row.size() == steps[0].size(); };
  TORCH_CHECK(!steps.empty() && std::ranges::all_of(steps, fits),
              "the kernel's offsets must be one or more rows of equal length");
  return {Kind::custom, {}, std::move(steps), std::move(dilation)};
}

KernelRegion KernelRegion::cell(Axes size) {
  return {Kind::cell, std::move(size), {}, {1}};
}

int64_t KernelRegion::volume(int64_t dimension) const {
  double volume = 1;  // A double cannot overflow here, and is exact below the limit.
  if (kind_ == Kind::custom) {
    TORCH_CHECK(std::ssize(steps_[0]) == dimension, "the kernel's offsets must have ", dimension,
                " columns, got ", steps_[0].size());
    volume = static_cast<double>(steps_.size());
  } else {
    for (const int64_t side : per_axis("kernel_size", size_, dimension)) {
      volume = kind_ == Kind::cross ? volume + side - 1 : volume * side;
    }
  }
  TORCH_CHECK(volume <= kMaxKernelVolume, "kernel_size must give at most ", kMaxKernelVolume,
              " offsets, got ", volume);
  return static_cast<int64_t>(volume);
}

Axes KernelRegion::all_steps(int64_t dimension) const {
  const int64_t count = volume(dimension);
  Axes steps(count * dimension);
  if (kind_ == Kind::custom) {
    for (int64_t row = 0; row < count; ++row) {
      std::ranges::copy(steps_[row], steps.begin() + row * dimension);
    }
    return steps;
  }
  const Axes sides = per_axis("kernel_size", size_, dimension);
  for (int64_t axis = 0, period = 1, next_arm = 1; axis < dimension; ++axis) {
    const int64_t side = sides[axis];
    if (kind_ != Kind::cross) {
      const int64_t first = kind_ == Kind::cube && side % 2 != 0 ? -(side / 2) : 0;
      for (int64_t row = 0; row < count;) {
        for (int64_t step = first; step < first + side; ++step) {
          for (const int64_t end = row + period; row < end; ++row) {
            steps[row * dimension + axis] = step;
          }
        }
      }
      period *= side;
    } else {
      for (int64_t step = 1; step < side; ++step) {
        steps[next_arm++ * dimension + axis] = step <= side / 2 ? step : step - side;
      }
    }
  }
  return steps;
}

std::vector<int32_t> KernelRegion::offsets(c10::IntArrayRef spacing) const {
  const int64_t dimension = std::ssize(spacing);
  const Axes dilation = per_axis("dilation", dilation_, dimension);
  const Axes steps = all_steps(dimension);
  std::vector<int32_t> offsets(steps.size());
  for (int64_t axis = 0; axis < dimension; ++axis) {
    const double scale = static_cast<double>(dilation[axis]) * static_cast<double>(spacing[axis]);
    for (int64_t i = axis; i < std::ssize(steps); i += dimension) {
      const double offset = static_cast<double>(steps[i]) * scale;
      TORCH_CHECK(std::abs(offset) <= INT32_MAX, "the kernel's offsets overflow int32 at dilation ",
                  c10::IntArrayRef(dilation), " and tensor stride ", spacing);
      offsets[i] = static_cast<int32_t>(offset);
    }
  }
  return offsets;
}

bool KernelRegion::tiles(c10::IntArrayRef stride) const {
  return kind_ != Kind::custom && stride.equals(per_axis("kernel_size", size_, std::ssize(stride)));
}

bool KernelRegion::is_point(int64_t dimension) const {
  return volume(dimension) == 1 && all_steps(dimension) == Axes(dimension, 0);
}

bool KernelRegion::is_symmetric() const {
  return kind_ == Kind::cube && all_odd(size_);
}

bool KernelRegion::is_own_mirror() const {
  const auto are_opposite = [](const Axes& one, const Axes& other) {
    return std::ranges::equal(one, other, {}, std::negate{});
  };
  return kind_ == Kind::custom
             ? std::equal(steps_.begin(), steps_.end(), steps_.rbegin(), are_opposite)
             : is_symmetric();
}

}  // namespace voxops
