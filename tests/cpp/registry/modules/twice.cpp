#include "voxops/ops/impls.h"

namespace {

std::tuple<at::Tensor, at::Tensor> echo(const at::Tensor& rows) {
  return {rows, rows};
}

}  // namespace

REGISTER_DEVICE_IMPL(unique_rows_impl, IPU, echo);
REGISTER_DEVICE_IMPL(unique_rows_impl, IPU, echo);
