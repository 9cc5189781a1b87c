// Masked convolution on Path::direct. It reads the image where it lies, and needs no list.
#include "convolution/direct.cuh"
#include "masked/mask.cuh"
#include "masked/masked.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

template <class T, bool kInPacks>
__global__ void masked_direct(const __grid_constant__ MaskedConvolution arguments,
                              const __grid_constant__ DirectWeight weight) {
  using Sums = DirectSums<T, kInPacks>;
  const Window& window = arguments.window;
  const Output& output = arguments.output;
  const int packs = Sums::packs_of(output);
  const int plane = arguments.channels_last ? 1 : window.y.size * window.x.size;
  const int channels = arguments.weight.groups * weight.inputs;
  const int pitch = arguments.channels_last ? channels : 1;
  for_each_item(int64_t{arguments.output_pixels} * packs, [&](int64_t item) {
    // Neighbouring threads write neighbouring addresses, along a row or along a plane.
    const int64_t line = kInPacks ? item : item / output.plane;
    const auto slab = static_cast<int>(line / packs);
    const auto place = static_cast<int>(item - line * (kInPacks ? 1 : output.plane));
    const int pixel = slab * output.plane + place;
    Sums sums(weight, output, line - int64_t{slab} * packs, plane);
    if (is_active(arguments.mask, pixel)) {
      Window::Corner corner = window.corner_of(pixel);
      const T* image = static_cast<const T*>(arguments.input) + int64_t{corner.first} * channels;
      corner.first = 0;
      for (int input = 0; input < weight.inputs; ++input, image += plane) {
        window.for_each_tap(corner, [&](int offset, int source) {
          if (source >= 0) {
            sums.add(offset, input, sums.load(image + int64_t{source} * pitch));
          }
        });
      }
      sums.add_bias();
    }
    sums.store(int64_t{slab} * output.plane * output.channels + place);
  });
}

}  // namespace

void launch_masked_direct(Context& context, const MaskedConvolution& arguments) {
  const DirectWeight weight = direct_weight(context, arguments.type, arguments.weight);
  const void* rows = arguments.channels_last ? arguments.input : nullptr;
  with_direct_sums(arguments.type, arguments.weight, rows, arguments.output,
                   [&]<class T, bool kInPacks>(T, std::bool_constant<kInPacks>) {
                     const int64_t packs = DirectSums<T, kInPacks>::packs_of(arguments.output);
                     launch<masked_direct<T, kInPacks>>(context, "masked_direct",
                                                        arguments.output_pixels * packs, arguments,
                                                        weight);
                   });
}

}  // namespace voxops::cuda
