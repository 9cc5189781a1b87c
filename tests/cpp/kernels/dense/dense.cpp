#include <ATen/core/MT19937RNGEngine.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <set>

#include "support.h"
#include "voxops/ops/dense/dense_impl.h"

namespace voxops::test {
namespace {

using at::Tensor;
using Bytes = std::vector<uint8_t>;

/// A dtype of each size.
constexpr std::array kMovedTypes{at::kByte, at::kHalf, at::kFloat, at::kLong, at::kComplexDouble};

Bytes bytes_of(const Tensor& tensor) {
  const Tensor host = tensor.cpu();
  const auto* first = static_cast<const uint8_t*>(host.const_data_ptr());
  return {first, first + host.nbytes()};
}

/// Seeded bit patterns of every kind, NaN among them, which a kernel must not change.
Tensor random_bits(at::IntArrayRef shape, at::ScalarType dtype) {
  const Tensor host = at::empty(shape, dtype);
  std::generate_n(static_cast<uint8_t*>(host.mutable_data_ptr()), host.nbytes(),
                  [engine = at::mt19937()]() mutable { return engine(); });
  return host.to(device());
}

/// A grid's columns, and how many rows to draw in and around it.
struct Scene {
  int64_t draws;
  Ints low;
  Ints step;
  Ints size;
};

/// A row and the cell that it was drawn in, which is -1 outside the grid.
struct DrawnRow {
  Ints columns;
  int64_t cell = 0;
};

/// Draws a cell first and then a point in it, so that the reference needs no division. About one
/// row in four strays a cell beyond the grid, if int32 has room there.
DrawnRow draw_row(const Scene& scene, at::mt19937& engine) {
  const size_t columns = scene.size.size();
  const size_t straying_column = engine() % (4 * columns);
  DrawnRow row;
  bool inside = true;
  for (size_t column = 0; column < columns; ++column) {
    const int64_t size = scene.size[column];
    const int64_t beyond = engine() % 2 == 0 ? -1 : size;
    const int64_t place = column == straying_column || size == 0 ? beyond : engine() % size;
    const int64_t start = scene.low[column] + place * scene.step[column];
    if (start > INT32_MAX || start + scene.step[column] <= INT32_MIN) {
      return draw_row(scene, engine);
    }
    const int64_t point = start + engine() % scene.step[column];
    row.columns.push_back(std::clamp<int64_t>(point, INT32_MIN, INT32_MAX));
    row.cell = row.cell * size + place;
    inside &= place >= 0 && place < size;
  }
  row.cell = inside ? row.cell : -1;
  return row;
}

/// The rows of a scene, for values of one dtype and layout.
struct Placement {
  Scene scene;
  at::ScalarType dtype;
  int64_t channels;
  bool channels_first;
  Ints cells = {};
  Tensor coords = {};

  /// Unless `may_share`, a row is dropped if its cell is taken.
  Placement with_rows(bool may_share) const {
    Placement drawn = *this;
    at::mt19937 engine;
    std::set<int64_t> taken;
    Reals values;
    for (int64_t draw = 0; draw < scene.draws; ++draw) {
      const DrawnRow row = draw_row(scene, engine);
      if (may_share || row.cell < 0 || taken.insert(row.cell).second) {
        drawn.cells.push_back(row.cell);
        values.insert(values.end(), row.columns.begin(), row.columns.end());
      }
    }
    drawn.coords = make(values, at::kInt, std::ssize(scene.size));
    return drawn;
  }

  DenseGrid grid() const {
    DenseGrid grid{};
    std::ranges::copy(scene.low, grid.low);
    std::ranges::copy(scene.step, grid.step);
    std::ranges::copy(scene.size, grid.size);
    grid.columns = static_cast<int>(scene.size.size());
    grid.channels_first = channels_first;
    return grid;
  }

  Ints features_shape() const { return {std::ssize(cells), channels}; }

  Ints dense_shape() const {
    Ints shape = scene.size;
    shape.insert(channels_first ? shape.begin() + 1 : shape.end(), channels);
    return shape;
  }

  Bytes zeros(const Ints& shape) const {
    return Bytes(c10::multiply_integers(shape) * at::elementSize(dtype));
  }

  /// Calls pair(place in the features, place in the dense tensor) for each byte that moves.
  template <class Pair>
  void for_each_byte(const Pair& pair) const {
    const auto bytes = static_cast<int64_t>(at::elementSize(dtype));
    const int64_t plane = c10::multiply_integers(scene.size.begin() + 1, scene.size.end());
    for (int64_t row = 0; row < std::ssize(cells); ++row) {
      const int64_t cell = cells[row];
      for (int64_t channel = 0; cell >= 0 && channel < channels; ++channel) {
        const int64_t place = channels_first
                                  ? (cell / plane * channels + channel) * plane + cell % plane
                                  : cell * channels + channel;
        for (int64_t byte = 0; byte < bytes; ++byte) {
          pair((row * channels + channel) * bytes + byte, place * bytes + byte);
        }
      }
    }
  }
};

void for_each_placement(const std::function<void(const Placement&)>& check) {
  const auto check_all = [&](const Scene& scene, at::ArrayRef<at::ScalarType> dtypes,
                             const Ints& widths) {
    for (const at::ScalarType dtype : dtypes) {
      for (const int64_t channels : widths) {
        for (const bool first : {false, true}) {
          SCOPED_TRACE(c10::str(scene.draws, " draws in ", at::IntArrayRef(scene.size), ", ", dtype,
                                " x ", channels, first ? " first" : " last"));
          check({.scene = scene, .dtype = dtype, .channels = channels, .channels_first = first});
        }
      }
    }
  };
  const Scene uneven{300, {-1, -7, 4, 0}, {1, 3, 1, 2}, {3, 5, 7, 3}};
  check_all(uneven, kMovedTypes, {0, 1, 2, 3, 8, 33, 64, 130});

  Ints most_axes(1 + kMaxDimensions, 1);
  most_axes[1] = most_axes[8] = most_axes.back() = 3;
  const std::vector<Scene> shapes{
      {0, {0, 0}, {1, 1}, {2, 5}},
      {1, {0, 0}, {1, 1}, {1, 1}},
      {40, {0, 0}, {1, 1}, {50, 1}},
      {9, {0, 0, 0}, {1, 1, 1}, {2, 0, 3}},
      {9, {0, 0, 0}, {1, 1, 1}, {0, 2, 3}},
      {60, Ints(most_axes.size(), -2), Ints(most_axes.size(), 2), most_axes},
      {60, {0, INT32_MIN, INT32_MIN}, {1, INT32_MAX, 1 << 30}, {1, 3, 4}},
      {60, {INT32_MIN, INT32_MAX - 4}, {1, 2}, {2, 3}},
      {20, {0, 0, 0}, {1, 1, 1}, {3, 130, 101}}};
  for (const Scene& scene : shapes) {
    check_all(scene, {at::kHalf, at::kFloat}, {1, 5});
  }

  const Scene crowded{20'000, {0, -30, 0}, {1, 1, 1}, {2, 61, 67}};
  const Scene sparse{50'000, {0, 0, 0, 0}, {1, 2, 2, 2}, {3, 4, 128, 128}};
  check_all(crowded, {at::kHalf, at::kFloat}, {40});
  check_all(sparse, {at::kByte, at::kFloat}, {4});
}

/// Runs `kernel` on its inputs, and again on unaligned copies.
template <class Kernel>
void expect_moved(const Kernel& kernel, const Tensor& values, const Placement& placement,
                  const Ints& shape, const Bytes& expected) {
  for (const Tensor& result :
       {kernel(values, placement.coords, placement.grid()),
        kernel(unaligned(values), unaligned(placement.coords), placement.grid())}) {
    ASSERT_EQ(result.sizes().vec(), shape);
    ASSERT_EQ(result.scalar_type(), placement.dtype);
    ASSERT_TRUE(result.is_contiguous());
    EXPECT_EQ(bytes_of(result), expected);
  }
}

TEST(ToDense, PutsEachRowInItsCellAndZerosElsewhere) {
  for_each_placement([](const Placement& layout) {
    const Placement p = layout.with_rows(/*may_share=*/false);
    const Tensor features = random_bits(p.features_shape(), p.dtype);
    Bytes expected = p.zeros(p.dense_shape());
    p.for_each_byte([&, given = bytes_of(features)](int64_t in_features, int64_t in_dense) {
      expected[in_dense] = given[in_features];
    });
    expect_moved(to_dense_impl, features, p, p.dense_shape(), expected);
  });
}

TEST(FromDense, ReadsTheCellOfEachRowOrZeros) {
  for_each_placement([](const Placement& layout) {
    const Placement p = layout.with_rows(/*may_share=*/true);
    const Tensor dense = random_bits(p.dense_shape(), p.dtype);
    Bytes expected = p.zeros(p.features_shape());
    p.for_each_byte([&, given = bytes_of(dense)](int64_t in_features, int64_t in_dense) {
      expected[in_features] = given[in_dense];
    });
    expect_moved(from_dense_impl, dense, p, p.features_shape(), expected);
  });
}

TEST(DenseGrid, DoesNotWrapRound) {
  // In 32 bits, the second row would lie one cell after the first.
  const Tensor coords = make({0, INT32_MAX, 0, INT32_MIN}, at::kInt, 2);
  for (const bool first : {false, true}) {
    const DenseGrid grid{.low = {0, INT32_MAX},
                         .step = {1, 1},
                         .size = {1, 2},
                         .columns = 2,
                         .channels_first = first};
    const Tensor values = make({3, 4}, at::kFloat, 1);
    EXPECT_EQ(reals(to_dense_impl(values, coords, grid)), (Reals{3, 0}));
    EXPECT_EQ(reals(from_dense_impl(values.view(shape_of(grid, 1)), coords, grid)), (Reals{3, 0}));
  }
}

}  // namespace
}  // namespace voxops::test
