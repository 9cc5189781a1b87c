// The only file that calls oneTBB.

#include "support/parallel.h"

#include <ATen/Parallel.h>
#include <oneapi/tbb/collaborative_call_once.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <tuple>

namespace voxops::cpu {
namespace {

constexpr int64_t kLeastNanosecondsPerTask = 30'000;
// More tasks than threads, so that a thread that wakes late or is preempted holds up little.
constexpr int kTasksPerThread = 4;

// A forked child inherits the locks of oneTBB and OpenMP, but not the threads that hold them.
std::atomic<bool> in_forked_child = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });

/// The calling thread's arena. Every slot is reserved for a thread that joins, so oneTBB starts none
/// of its own.
tbb::task_arena& arena_of(int threads) {
  struct Holder {
    std::unique_ptr<tbb::task_arena> arena;

    ~Holder() {
      if (in_forked_child) {
        std::ignore = arena.release();
      }
    }
  };
  thread_local Holder holder;
  if (!holder.arena || holder.arena->max_concurrency() != threads) {
    holder.arena = std::make_unique<tbb::task_arena>(threads, /*reserved_slots=*/threads);
  }
  return *holder.arena;
}

/// Torch's threads spin for milliseconds after each of its operators. A second pool would fight
/// them for the cores and gain nothing, so they are the ones that work in the arena.
void on_torch_threads(int threads, c10::function_ref<void()> work) {
  const auto call = [](int64_t /*begin*/, int64_t /*end*/, void* erased) {
    (*static_cast<decltype(work)*>(erased))();
  };
  TORCH_CHECK(torch_parallel_for(0, threads, 1, call, &work) == 0, "voxops: a CPU task failed");
}

}  // namespace

int thread_count() {
  return in_forked_child || at::in_parallel_region() ? 1 : at::get_num_threads();
}

void parallel_for(int tasks, c10::function_ref<void(int)> body) {
  const int threads = tasks > 1 ? thread_count() : 1;
  if (threads == 1) {
    for (int task = 0; task < tasks; ++task) {
      body(task);
    }
    return;
  }
  tbb::task_arena& arena = arena_of(threads);
  tbb::collaborative_once_flag once;
  on_torch_threads(std::min(threads, tasks), [&] {
    arena.execute([&] {
      tbb::collaborative_call_once(
          once, [&] { tbb::parallel_for(0, tasks, body, tbb::simple_partitioner()); });
    });
  });
}

Chunks Chunks::per_thread(int64_t size) {
  Chunks chunks(size);
  chunks.count_ = std::min(chunks.count_, thread_count());
  return chunks;
}

Chunks::Chunks(int64_t size, int64_t cost) : size_(size) {
  const int64_t worthwhile = std::min(size, size * cost / kLeastNanosecondsPerTask);
  if (const int threads = worthwhile > 1 ? thread_count() : 1; threads > 1) {
    count_ = static_cast<int>(std::min(worthwhile, int64_t{threads} * kTasksPerThread));
  }
}

}  // namespace voxops::cpu
