#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <numeric>
#include <vector>

namespace voxops::cpu {

/// Runs `body` on this thread, with torch's other threads standing by for its parallel loops. They
/// gather once per kernel and not per loop, because on a busy machine that can take a time slice.
/// With one thread, or in a forked child, this is a plain call.
void with_team(c10::function_ref<void()> body);

/// Runs `body`, inside with_team() if about so many `nanoseconds` of work are worth gathering one.
inline void with_team_for(double nanoseconds, c10::function_ref<void()> body) {
  constexpr double kLeastNanoseconds = 100'000;
  if (nanoseconds < kLeastNanoseconds) {
    body();
  } else {
    with_team(body);
  }
}

/// Torch's thread count inside with_team(), else 1.
int thread_count();

/// Runs body(0) to body(tasks - 1) in any order. A body uses raw pointers and never calls ATen.
void parallel_for(int tasks, c10::function_ref<void(int)> body);

struct Chunk {
  int number;
  int begin;
  int end;
};

/// Cuts [0, size) into consecutive chunks, each worth a task. The cut follows the thread count, so
/// a result must not depend on it.
class Chunks {
 public:
  /// `cost` is the work per item, roughly in nanoseconds.
  explicit Chunks(int64_t size, int64_t cost = 4);

  /// At most one chunk per thread, for work with a high cost per chunk.
  static Chunks per_thread(int64_t size);

  int count() const { return count_; }

  template <class Body>
  void for_each(const Body& body) const {
    parallel_for(count_, [&](int number) {
      const Body local = body;  // Its captures can then stay in registers across stores.
      local(Chunk{.number = number, .begin = border(number), .end = border(number + 1)});
    });
  }

  /// For each chunk, how many items before it satisfy `predicate`; then how many do in all. If
  /// it returns a number, the item counts so many times.
  template <class Predicate>
  std::vector<int> count_before(const Predicate& predicate) const {
    std::vector<int> counts(count_ + 1);
    for_each([&](Chunk chunk) {
      int count = 0;
      for (int item = chunk.begin; item < chunk.end; ++item) {
        count += static_cast<int>(predicate(item));
      }
      counts[chunk.number + 1] = count;
    });
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
    return counts;
  }

 private:
  int border(int number) const { return static_cast<int>(size_ * number / count_); }

  int64_t size_;
  int count_ = 1;
};

/// Chunks(items, cost).for_each(body), for a loop that runs outside any team. It gathers one if the
/// work is worth it.
template <class Body>
void for_each_chunk_with_team(int64_t items, int64_t cost, const Body& body) {
  with_team_for(static_cast<double>(items) * static_cast<double>(cost),
                [&] { Chunks(items, cost).for_each(body); });
}

}  // namespace voxops::cpu
