#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>
#include <c10/util/SmallVector.h>

#include <mutex>
#include <optional>
#include <vector>

#include "voxops/registry/export.h"

namespace voxops::detail {

using Tensors = c10::SmallVector<at::Tensor, 3>;

/// Locks every cache in the process. A fork waits for this lock, so a child never inherits it held.
///
/// It is held only to look something up or to publish it. Code under it must neither call an
/// operator nor free a tensor: either may wait for Python's lock, which a forking thread holds.
[[nodiscard]] std::unique_lock<std::mutex> lock_caches();

/// Tensors that never change, and that any thread may read on any stream.
class VOXOPS_API CachedTensors {
 public:
  /// The work that fills the tensors is on the current stream of the first one's device.
  explicit CachedTensors(Tensors tensors);

  /// The first read on another stream makes that stream wait for the maker's, and keeps the
  /// allocator from reusing the memory under it. The host never waits.
  const Tensors& read() const;

  /// For their sizes and devices only.
  const Tensors& peek() const { return tensors_; }

 private:
  bool is_shared_with(c10::Stream stream) const;
  void share_with(c10::Stream stream) const;

  Tensors tensors_;
  std::optional<c10::Stream> maker_;  ///< none on the CPU, and for a tracer's tensors
  mutable std::vector<c10::Stream> readers_;
};

}  // namespace voxops::detail
