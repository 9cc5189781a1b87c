#include "support/launch.cuh"
#include "support/upload.h"

namespace voxops::cuda {
namespace {

/// The values that one launch carries. A kernel's parameters may take up 4 KiB, but a launch copies
/// all of them, used or not.
struct Parcel {
  static constexpr size_t kCapacity = 384;

  int32_t values[kCapacity];
};

__global__ void unpack_parcel(const __grid_constant__ Parcel parcel, size_t count, int32_t* to) {
  for_each_item(count, [&](int64_t i) { to[i] = parcel.values[i]; });
}

}  // namespace

const int32_t* upload(Context& context, std::span<const int32_t> values) {
  int32_t* copy = std::get<0>(context.scratch<int32_t>(values.size()));
  for (size_t first = 0; first < values.size(); first += Parcel::kCapacity) {
    const size_t count = std::min(values.size() - first, Parcel::kCapacity);
    Parcel parcel{};
    std::ranges::copy(values.subspan(first, count), parcel.values);
    launch<unpack_parcel>(context, "unpack_parcel", count, parcel, count, copy + first);
  }
  return copy;
}

}  // namespace voxops::cuda
