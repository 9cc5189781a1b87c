#include "internal.h"

using namespace simsdk;

SimStatus simMaskedIm2col(SimHandle* handle, const SimWindow* window, const void* image,
                          const int64_t* rows, const int64_t* columns,
                          const SimDescriptor* col_desc, void* col) {
  return with_float(col_desc, [&]<class T>(T) {
    record_launch(handle, "simMaskedIm2col");
    const Matrix<const T> planes{static_cast<const T*>(image), window->height * window->width};
    for (int64_t line = 0; line < col_desc->rows; ++line) {
      const int64_t j = line % window->kernel_width;
      const int64_t i = line / window->kernel_width % window->kernel_height;
      const std::span plane = planes[line / window->kernel_width / window->kernel_height];
      for (int64_t pixel = 0; pixel < col_desc->columns; ++pixel) {
        const int64_t y = rows[pixel] - window->pad_height + i;
        const int64_t x = columns[pixel] - window->pad_width + j;
        const bool inside = y >= 0 && y < window->height && x >= 0 && x < window->width;
        output<T>(col_desc, col)[line][pixel] = inside ? plane[y * window->width + x] : 0;
      }
    }
    return SIM_SUCCESS;
  });
}

SimStatus simMaskedCol2im(SimHandle* handle, const SimDescriptor* col_desc, const void* col,
                          const int64_t* rows, const int64_t* columns, int64_t height,
                          int64_t width, void* image) {
  return with_float(col_desc, [&]<class T>(T) {
    record_launch(handle, "simMaskedCol2im");
    const Matrix<T> planes{static_cast<T*>(image), height * width};
    for (int64_t channel = 0; channel < col_desc->rows; ++channel) {
      for (int64_t pixel = 0; pixel < col_desc->columns; ++pixel) {
        planes[channel][rows[pixel] * width + columns[pixel]] =
            input<T>(col_desc, col)[channel][pixel];
      }
    }
    return SIM_SUCCESS;
  });
}
