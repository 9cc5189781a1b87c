#pragma once

// What the .cu files need from torch, without its headers.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <vector>

namespace voxops::cuda {

enum class FloatType : std::uint8_t { float16, bfloat16, float32, float64 };

constexpr int size_of(FloatType type) {
  if (type == FloatType::float64) {
    return 8;
  }
  return type == FloatType::float32 ? 4 : 2;
}

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

/// Host memory that a kernel writes to while it runs. The host learns an output's size without a
/// copy, and allocates while the kernel finishes. In a counted call it lies on the device instead,
/// and is that call's tally.
struct Mailbox {
  static constexpr int kPending = -1;

  volatile int count = kPending;
  volatile int failed = 0;  ///< a kernel that sets it does so before `count` is posted
};

/// One operator call on the current device and stream. It owns the call's scratch memory.
class Context {
 public:
  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int device() const { return device_; }
  cudaStream_t stream() const { return stream_; }

  /// One uninitialised array of each type and length, all in one allocation.
  template <class... T, class... Length>
  std::tuple<T*...> scratch(Length... lengths) {
    char* next = allocate((padded(lengths * sizeof(T)) + ...));
    const auto take = [&next](size_t bytes) {
      char* start = next;
      next += bytes;
      return start;
    };
    // The elements of a braced list are evaluated from left to right.
    return {reinterpret_cast<T*>(take(padded(lengths * sizeof(T))))...};
  }

  /// Makes this a counted call (see counted_impl.h), whose output has `capacity` rows whatever the
  /// data. Its kernels post to `tally`, and the host never waits for them.
  void fix_capacity(int capacity, int32_t* tally);

  /// The device's address of a mailbox that lives as long as this context. Once a kernel has been
  /// given it, nothing may throw before rows_to_allocate(), or the kernel would write to freed
  /// memory. So allocate scratch memory first. Throws while a CUDA graph is being captured, unless
  /// the call is counted.
  Mailbox* open_mailbox();

  /// Blocks until a kernel has posted a count to the mailbox, and returns that count, or nothing if
  /// a kernel has failed. A counted call gets its capacity at once, which its kernels must neither
  /// exceed nor leave unwritten.
  std::optional<int> rows_to_allocate() const;

  /// rows_to_allocate() for kernels that cannot fail.
  int posted_rows() const;

  /// Throws, naming the kernel, unless `status` is a success.
  void check(cudaError_t status, const char* kernel) const;

 private:
  static constexpr size_t padded(size_t bytes) { return (bytes + 255) / 256 * 256; }

  char* allocate(size_t bytes);

  int device_;
  cudaStream_t stream_;
  std::vector<void*> allocations_;
  std::shared_ptr<Mailbox> mailbox_;
  int capacity_ = 0;
  int32_t* tally_ = nullptr;
};

}  // namespace voxops::cuda
