#pragma once

#include <simsdk.h>

#include <algorithm>
#include <numeric>
#include <span>

struct SimQueue {
  int device;
};

struct SimHandle {
  SimQueue* queue;
};

struct SimDescriptor {
  SimDataType type;
  int64_t rows;
  int64_t columns;
};

namespace simsdk {

void record_launch(const SimHandle* handle, const char* kernel);

/// Whether a workspace of `bytes` is as large as its `query` asks.
inline bool fits(SimStatus (*query)(const SimDescriptor*, size_t*), const SimDescriptor* descriptor,
                 size_t bytes) {
  size_t needed = 0;
  return query(descriptor, &needed) == SIM_SUCCESS && needed <= bytes;
}

template <class T>
struct Matrix {
  T* data;
  int64_t columns;

  std::span<T> operator[](int64_t row) const {
    return {data + row * columns, static_cast<size_t>(columns)};
  }
};

template <class T>
Matrix<const T> input(const SimDescriptor* descriptor, const void* data) {
  return {static_cast<const T*>(data), descriptor->columns};
}

template <class T>
Matrix<T> output(const SimDescriptor* descriptor, void* data) {
  return {static_cast<T*>(data), descriptor->columns};
}

/// Calls `body` with a value of the descriptor's floating type.
template <class Body>
SimStatus with_float(const SimDescriptor* descriptor, const Body& body) {
  if (descriptor->type == SIM_FLOAT32) {
    return body(float{});
  }
  return descriptor->type == SIM_FLOAT64 ? body(double{}) : SIM_NOT_SUPPORTED;
}

/// Calls `body` with a value of the descriptor's integer type.
template <class Body>
SimStatus with_integer(const SimDescriptor* descriptor, const Body& body) {
  if (descriptor->type == SIM_INT32) {
    return body(int32_t{});
  }
  return descriptor->type == SIM_INT64 ? body(int64_t{}) : SIM_NOT_SUPPORTED;
}

template <class T>
auto row_less(Matrix<const T> rows) {
  return
      [=](int32_t a, int32_t b) { return std::ranges::lexicographical_compare(rows[a], rows[b]); };
}

/// Fills `order` with the rows' positions, stably sorted by row.
template <class T>
void sort_rows(Matrix<const T> rows, std::span<int32_t> order) {
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [less = row_less(rows)](int32_t a, int32_t b) {
    return a < b ? !less(b, a) : less(a, b);
  });
}

/// Calls `body` with the positions of each distinct row, in ascending order of the rows. `order` is
/// scratch memory, one entry per row.
template <class T, class Body>
void for_each_group(Matrix<const T> rows, std::span<int32_t> order, const Body& body) {
  sort_rows(rows, order);
  for (auto begin = order.begin(); begin != order.end();) {
    const auto end = std::upper_bound(begin, order.end(), *begin, row_less(rows));
    body(std::span<const int32_t>(begin, end));
    begin = end;
  }
}

/// Numbers the distinct rows by first occurrence, and returns how many there are.
template <class T, class Number>
int32_t number_rows(Matrix<const T> rows, std::span<int32_t> order, Number* numbers) {
  for_each_group(rows, order, [&](std::span<const int32_t> positions) {
    for (const int32_t position : positions) {
      numbers[position] = positions.front();
    }
  });
  int32_t count = 0;
  for (int64_t row = 0; row < std::ssize(order); ++row) {
    numbers[row] = numbers[row] == row ? count++ : numbers[numbers[row]];
  }
  return count;
}

}  // namespace simsdk
