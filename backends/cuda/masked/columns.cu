#include "masked/columns.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// im2col: copies the window of each listed pixel to its column. With kToImage and a 1 x 1 window
/// it copies the other way, which is col2im.
template <class Bits, bool kToImage>
__global__ void move_columns(PixelColumns arguments) {
  const WindowAxis y = arguments.window.y;
  const WindowAxis x = arguments.window.x;
  const int volume = arguments.window.volume();
  for_each_item(arguments.channels * volume * arguments.count, [&](int64_t item) {
    const int64_t line = item / arguments.count;
    const int64_t pixel = item - line * arguments.count;
    const int tap = line % volume;
    const int row = y.source(arguments.rows[pixel], tap / x.kernel);
    const int column = x.source(arguments.columns[pixel], tap % x.kernel);
    Bits* in_image =
        static_cast<Bits*>(arguments.image) + (line / volume * y.size + row) * x.size + column;
    Bits* in_column = static_cast<Bits*>(arguments.values) + item;
    if constexpr (kToImage) {
      *in_image = *in_column;
    } else {
      *in_column = row < 0 || column < 0 ? 0 : *in_image;
    }
  });
}

template <bool kToImage>
void launch_move_columns(Context& context, const char* name, const PixelColumns& arguments) {
  with_bits(arguments.type, [&]<class Bits>(Bits) {
    launch<move_columns<Bits, kToImage>>(
        context, name, arguments.channels * arguments.window.volume() * arguments.count, arguments);
  });
}

}  // namespace

void launch_masked_im2col(Context& context, const PixelColumns& arguments) {
  launch_move_columns<false>(context, "masked_im2col", arguments);
}

void launch_masked_col2im(Context& context, const PixelColumns& arguments) {
  launch_move_columns<true>(context, "masked_col2im", arguments);
}

}  // namespace voxops::cuda
