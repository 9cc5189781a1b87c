#include "bindings.h"
#include "voxops/ops/masked/masked_mmcv.h"
#include "without_gil.h"

namespace voxops::bindings {

void bind_masked(pybind11::module_& module) {
  using namespace pybind11::literals;
  module.def("masked_im2col_forward", without_gil(&mmcv::masked_im2col_forward),
             "Fill a column of col with the window of each listed pixel.", "im"_a, "mask_h_idx"_a,
             "mask_w_idx"_a, "col"_a, "kernel_h"_a, "kernel_w"_a, "pad_h"_a, "pad_w"_a);
  module.def("masked_col2im_forward", without_gil(&mmcv::masked_col2im_forward),
             "Assign a column of col to each listed pixel of im.", "col"_a, "mask_h_idx"_a,
             "mask_w_idx"_a, "im"_a, "height"_a, "width"_a, "channels"_a);
}

}  // namespace voxops::bindings
