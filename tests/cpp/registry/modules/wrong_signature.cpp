// With WRONG defined, this must not compile. Without it, clang-tidy can read the file.

#include "voxops/ops/impls.h"

#ifdef WRONG
using Rows = at::Tensor;  // Callable with the same arguments, and still not the signature.
#else
using Rows = const at::Tensor&;
#endif

std::tuple<at::Tensor, at::Tensor> unique_rows(Rows rows);

REGISTER_DEVICE_IMPL(unique_rows_impl, IPU, unique_rows);
