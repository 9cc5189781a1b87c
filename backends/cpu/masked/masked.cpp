#include <algorithm>
#include <vector>

#include "convolution/gather_product.h"
#include "support/dtypes.h"
#include "support/fill.h"
#include "support/threaded.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// The active pixels, and their neighbour table into the input's pixels.
struct ActivePixels {
  std::vector<int32_t> outputs;
  std::vector<int32_t> table;

  ActivePixels(const Tensor& mask, Window window) {
    const Tensor flags = mask.gt(0);
    const bool* is_active = flags.const_data_ptr<bool>();
    for (int pixel = 0, count = static_cast<int>(mask.numel()); pixel < count; ++pixel) {
      if (is_active[pixel]) {
        outputs.push_back(pixel);
      }
    }
    table.resize(outputs.size() * window.volume());
    Chunks(std::ssize(outputs), /*cost=*/2 * window.volume()).for_each([&](Chunk chunk) {
      for (int64_t row = chunk.begin; row < chunk.end; ++row) {
        int32_t* entries = &table[row * window.volume()];
        window.for_each_tap(window.corner_of(outputs[row]),
                            [=](int offset, int source) { entries[offset] = source; });
      }
    });
  }

  /// Returns the input pixels that are read, and makes the table number those alone.
  std::vector<int32_t> compact_inputs(int64_t pixels) {
    // Slot 0 stands for the padding. The others are flags at first, and then numbers.
    std::vector<int32_t> numbers(1 + pixels);
    for (const int32_t source : table) {
      numbers[source + 1] = 1;
    }
    numbers[0] = -1;
    std::vector<int32_t> inputs;
    for (int32_t pixel = 0; pixel < pixels; ++pixel) {
      if (numbers[pixel + 1] != 0) {
        numbers[pixel + 1] = static_cast<int32_t>(inputs.size());
        inputs.push_back(pixel);
      }
    }
    std::ranges::transform(table, table.begin(),
                           [&](int32_t source) { return numbers[source + 1]; });
    return inputs;
  }
};

/// A contiguous or channels-last image.
template <class T>
class Image {
 public:
  explicit Image(const Tensor& image)
      : data_(image.data_ptr<T>()),
        channels_(image.size(1)),
        plane_(is_channels_last(image) ? 1 : image.size(2) * image.size(3)) {}

  /// Calls body(i, channel, value) for each channel of each of the pixels, in an order that suits
  /// the layout.
  template <class Body>
  void for_each_value(const int32_t* pixels, int count, const Body& body) const {
    constexpr int kRun = 64;
    const int run = plane_ == 1 ? 1 : kRun;
    for (int first = 0; first < count; first += run) {
      const int size = std::min(run, count - first);
      T* starts[kRun];
      for (int i = 0; i < size; ++i) {
        starts[i] =
            data_ + pixels[first + i] / plane_ * plane_ * channels_ + pixels[first + i] % plane_;
      }
      for (int64_t channel = 0; plane_ == 1 && channel < channels_; ++channel) {
        body(first, channel, starts[0][channel]);
      }
      // Eight planes at a time use each cache line of the rows well, and of the planes too.
      for (int64_t block = 0; plane_ > 1 && block < channels_; block += 8) {
        const int64_t end = std::min(block + 8, channels_);
        for (int i = 0; i < size; ++i) {
          for (int64_t channel = block; channel < end; ++channel) {
            body(first + i, channel, starts[i][channel * plane_]);
          }
        }
      }
    }
  }

 private:
  T* data_;
  int64_t channels_;
  int64_t plane_;
};

/// The rows that the table numbers: the input itself where that is possible, or else a copy of the
/// pixels that are read.
template <class T>
Tensor input_rows(const Tensor& input, ActivePixels& active) {
  const int64_t width = input.size(1);
  if (std::is_same_v<T, Real<T>> && is_channels_last(input)) {
    return input.permute({0, 2, 3, 1}).flatten(0, 2);
  }
  const std::vector<int32_t> pixels = active.compact_inputs(input.numel() / width);
  Tensor rows = allocate({std::ssize(pixels), width}, c10::CppTypeToScalarType<Real<T>>::value);
  Real<T>* data = rows.mutable_data_ptr<Real<T>>();
  Chunks(rows.size(0), /*cost=*/width).for_each([&, image = Image<T>(input)](Chunk chunk) {
    Real<T>* first = data + chunk.begin * width;
    image.for_each_value(
        pixels.data() + chunk.begin, chunk.end - chunk.begin,
        [=](int i, int64_t channel, T value) { first[i * width + channel] = value; });
  });
  return rows;
}

Tensor masked_conv2d_forward(const Tensor& input, const Tensor& mask, const Tensor& weight,
                             const std::optional<Tensor>& bias, Window window) {
  const int64_t channels = weight.size(1) * weight.size(3);
  Tensor output = allocate({input.size(0), channels, mask.size(1), mask.size(2)},
                           input.scalar_type(), format_of(input));
  ActivePixels active(mask, window);
  if (std::ssize(active.outputs) < mask.numel()) {
    fill_with_zeros(output);
  }
  const Tensor shifts = widened(bias ? *bias : input.new_zeros({channels}));
  with_float(input.scalar_type(), [&]<class T>(T) {
    const Tensor rows = input_rows<T>(input, active);
    const Real<T>* shift = shifts.const_data_ptr<Real<T>>();
    const auto finish = [&, image = Image<T>(output)](int first, int count, const Real<T>* sums,
                                                      int64_t pitch) {
      image.for_each_value(active.outputs.data() + first, count,
                           [=](int i, int64_t channel, T& value) {
                             value = static_cast<T>(sums[i * pitch + channel] + shift[channel]);
                           });
    };
    GatherProduct<Real<T>>(weight).run(rows.const_data_ptr<Real<T>>(), rows.size(0),
                                       active.table.data(), std::ssize(active.outputs), finish);
  });
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(masked_conv2d_forward_impl, CPU, Threaded<masked_conv2d_forward>::run);

}  // namespace voxops::cpu
