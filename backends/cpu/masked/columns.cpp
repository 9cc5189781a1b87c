#include "support/dtypes.h"
#include "support/threaded.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Calls move(value in the column, pointer into the image or null) for every entry of `col`.
template <class T, class Move>
void for_each_column_entry(const Tensor& im, const Tensor& rows, const Tensor& columns,
                           const Tensor& col, Window window, const Move& move) {
  T* image = im.data_ptr<T>();
  T* values = col.data_ptr<T>();
  const int64_t* row_of = rows.const_data_ptr<int64_t>();
  const int64_t* column_of = columns.const_data_ptr<int64_t>();
  const int64_t count = rows.size(0);
  Chunks(im.size(1), /*cost=*/count * window.volume()).for_each([=](Chunk chunk) {
    const auto [y, x] = window;
    for (int64_t line = chunk.begin * int64_t{window.volume()};
         line < chunk.end * int64_t{window.volume()}; ++line) {
      T* plane = image + line / window.volume() * y.size * x.size;
      const int i = line % window.volume() / x.kernel;
      const int j = line % x.kernel;
      for (int64_t pixel = 0; pixel < count; ++pixel) {
        const int64_t row = y.source(row_of[pixel], i);
        const int64_t column = x.source(column_of[pixel], j);
        move(values[line * count + pixel],
             row < 0 || column < 0 ? nullptr : plane + row * x.size + column);
      }
    }
  });
}

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signatures.

void masked_im2col_forward(Tensor im, Tensor mask_h_idx, Tensor mask_w_idx, Tensor col,
                           int kernel_h, int kernel_w, int pad_h, int pad_w) {
  with_float(im.scalar_type(), [&]<class T>(T) {
    for_each_column_entry<T>(
        im, mask_h_idx, mask_w_idx, col, im2col_window(im, kernel_h, kernel_w, pad_h, pad_w),
        [](T& value, const T* pixel) { value = pixel != nullptr ? *pixel : T(0); });
  });
}

void masked_col2im_forward(Tensor col, Tensor mask_h_idx, Tensor mask_w_idx, Tensor im,
                           int /*height*/, int /*width*/, int /*channels*/) {
  with_float(im.scalar_type(), [&]<class T>(T) {
    for_each_column_entry<T>(im, mask_h_idx, mask_w_idx, col, im2col_window(im, 1, 1, 0, 0),
                             [](const T& value, T* pixel) { *pixel = value; });
  });
}

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_DEVICE_IMPL(masked_im2col_forward_impl, CPU, Threaded<masked_im2col_forward>::run);
REGISTER_DEVICE_IMPL(masked_col2im_forward_impl, CPU, Threaded<masked_col2im_forward>::run);

}  // namespace voxops::cpu
