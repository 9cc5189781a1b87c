#include <cmath>

#include "internal.h"

using namespace simsdk;

namespace {

/// Calls body(offset, source) for each entry of a table's row that names one of `sources` rows.
template <class Body>
void for_each_neighbor(std::span<const int32_t> entries, int64_t sources, const Body& body) {
  for (int32_t offset = 0; offset < std::ssize(entries); ++offset) {
    if (entries[offset] >= 0 && entries[offset] < sources) {
      body(offset, entries[offset]);
    }
  }
}

}  // namespace

SimStatus simPool(SimHandle* handle, SimReduction reduction, const SimDescriptor* features_desc,
                  const void* features, const SimDescriptor* neighbors_desc,
                  const int32_t* neighbors, void* pooled, int32_t* counts, int32_t* winners) {
  return with_float(features_desc, [&]<class T>(T) {
    record_launch(handle, "simPool");
    for (int64_t row = 0; row < neighbors_desc->rows; ++row) {
      const std::span entries = input<int32_t>(neighbors_desc, neighbors)[row];
      counts[row] = 0;
      for_each_neighbor(entries, features_desc->rows, [&](int32_t, int32_t) { ++counts[row]; });
      for (int64_t channel = 0; channel < features_desc->columns; ++channel) {
        T result = 0;
        int32_t winner = -1;
        for_each_neighbor(entries, features_desc->rows, [&](int32_t offset, int32_t source) {
          const T value = input<T>(features_desc, features)[source][channel];
          if (reduction != SIM_REDUCE_MAX) {
            result += value;
          } else if (winner < 0 || value > result || (std::isnan(value) && !std::isnan(result))) {
            result = value;
            winner = offset;
          }
        });
        const int32_t divisor = reduction == SIM_REDUCE_MEAN ? std::max(counts[row], 1) : 1;
        output<T>(features_desc, pooled)[row][channel] = result / divisor;
        if (winners != nullptr) {
          output<int32_t>(features_desc, winners)[row][channel] = winner;
        }
      }
    }
    return SIM_SUCCESS;
  });
}

SimStatus simPoolBackward(SimHandle* handle, const SimDescriptor* pooled_desc,
                          const void* pooled_grad, const SimDescriptor* reverse_desc,
                          const int32_t* reverse, const int32_t* counts, const int32_t* winners,
                          void* grad) {
  return with_float(pooled_desc, [&]<class T>(T) {
    record_launch(handle, "simPoolBackward");
    for (int64_t row = 0; row < reverse_desc->rows; ++row) {
      const std::span entries = input<int32_t>(reverse_desc, reverse)[row];
      for (int64_t channel = 0; channel < pooled_desc->columns; ++channel) {
        T sum = 0;
        for_each_neighbor(entries, pooled_desc->rows, [&](int32_t offset, int32_t source) {
          if (winners == nullptr ||
              input<int32_t>(pooled_desc, winners)[source][channel] == offset) {
            sum += input<T>(pooled_desc, pooled_grad)[source][channel] /
                   (counts != nullptr ? counts[source] : 1);
          }
        });
        output<T>(pooled_desc, grad)[row][channel] = sum;
      }
    }
    return SIM_SUCCESS;
  });
}
