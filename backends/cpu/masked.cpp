#include <algorithm>
#include <vector>

#include "convolution/gather_product.h"
#include "support/dtypes.h"
#include "support/threaded.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// The active pixels, and their neighbour table into the input pixels that any of them reads.
struct ActivePixels {
  std::vector<int32_t> outputs;
  std::vector<int32_t> inputs;
  std::vector<int32_t> table;

  ActivePixels(const Tensor& mask, Window window) {
    const Tensor flags = mask.gt(0);
    const bool* is_active = flags.const_data_ptr<bool>();
    for (int pixel = 0, count = static_cast<int>(mask.numel()); pixel < count; ++pixel) {
      if (is_active[pixel]) {
        outputs.push_back(pixel);
      }
    }
    // Slot 0 stands for the padding. The others are flags at first, and then numbers.
    std::vector<int32_t> numbers(1 + mask.size(0) * window.y.size * window.x.size);
    table.reserve(outputs.size() * window.volume());
    for (const int32_t pixel : outputs) {
      window.for_each_tap(
          pixel, [&](int /*offset*/, int source) { numbers[table.emplace_back(source + 1)] = 1; });
    }
    numbers[0] = -1;
    for (int32_t slot = 1; slot < std::ssize(numbers); ++slot) {
      if (numbers[slot] != 0) {
        numbers[slot] = static_cast<int32_t>(inputs.size());
        inputs.push_back(slot - 1);
      }
    }
    std::ranges::transform(table, table.begin(), [&](int32_t slot) { return numbers[slot]; });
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

void fill_with_zeros(const Tensor& tensor) {
  constexpr int64_t kPiece = 1 << 16;
  const auto bytes = static_cast<int64_t>(tensor.nbytes());
  Chunks(bytes / kPiece + 1, /*cost=*/kPiece / 8)
      .for_each([=, data = static_cast<char*>(tensor.mutable_data_ptr())](Chunk chunk) {
        std::fill(data + chunk.begin * kPiece, data + std::min(chunk.end * kPiece, bytes), 0);
      });
}

Tensor masked_conv2d_forward(const Tensor& input, const Tensor& mask, const Tensor& weight,
                             const std::optional<Tensor>& bias, Window window) {
  const int64_t channels = weight.size(1) * weight.size(3);
  Tensor output = allocate({input.size(0), channels, mask.size(1), mask.size(2)},
                           input.scalar_type(), format_of(input));
  fill_with_zeros(output);
  const ActivePixels active(mask, window);
  const Tensor shifts = widened(bias ? *bias : input.new_zeros({channels}));
  with_float(input.scalar_type(), [&]<class T>(T) {
    const int64_t width = input.size(1);
    const int64_t sources = std::ssize(active.inputs);
    const Buffer<Real<T>> rows(sources * width);
    Chunks(sources, /*cost=*/width).for_each([&, image = Image<T>(input)](Chunk chunk) {
      image.for_each_value(
          active.inputs.data() + chunk.begin, chunk.end - chunk.begin,
          [=, first = rows.data() + chunk.begin * width](int i, int64_t channel, T value) {
            first[i * width + channel] = value;
          });
    });
    const Real<T>* shift = shifts.const_data_ptr<Real<T>>();
    const auto finish = [&, image = Image<T>(output)](int first, int count, const Real<T>* sums,
                                                      int64_t pitch) {
      image.for_each_value(active.outputs.data() + first, count,
                           [=](int i, int64_t channel, T& value) {
                             value = static_cast<T>(sums[i * pitch + channel] + shift[channel]);
                           });
    };
    GatherProduct<Real<T>>(weight).run(rows.data(), sources, active.table.data(),
                                       std::ssize(active.outputs), finish);
  });
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(masked_conv2d_forward_impl, CPU, Threaded<masked_conv2d_forward>::run);

}  // namespace voxops::cpu
