// The only file that calls oneTBB.
//
// Torch's threads spin for milliseconds after each of its operators. A second pool would fight them
// for the cores and gain nothing, so oneTBB schedules the tasks and torch's threads run them.
//
// A process has one libtbb.so.12, and another package may have loaded an old one. So this file must
// need no symbol that oneTBB 2021.6 lacks, whichever headers it is built with. That rules out
// tbb::task_group. The packaging tests run the backend on that release.

#include "support/parallel.h"

#include <ATen/Parallel.h>
#include <oneapi/tbb/collaborative_call_once.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <memory>
#include <thread>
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

thread_local int team_size = 1;

/// The calling thread's arena. Every slot is reserved for a thread that joins, so oneTBB starts
/// none of its own.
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

/// Calls work(0) on this thread and the other numbers on torch's, if it has so many free.
void on_torch_threads(int threads, c10::function_ref<void(int64_t)> work) {
  const auto call = [](int64_t begin, int64_t /*end*/, void* erased) {
    (*static_cast<decltype(work)*>(erased))(begin);
  };
  TORCH_CHECK(torch_parallel_for(0, threads, 1, call, &work) == 0, "voxops: a CPU task failed");
}

/// Gives this thread another's floating-point mode, such as flushing denormals, for a while.
/// oneTBB would run every task in the mode that held when the arena was made.
class BorrowedFloatMode {
 public:
  explicit BorrowedFloatMode(const femode_t& mode) { fesetmode(&mode); }
  BorrowedFloatMode(const BorrowedFloatMode&) = delete;
  BorrowedFloatMode& operator=(const BorrowedFloatMode&) = delete;
  ~BorrowedFloatMode() { fesetmode(&own_); }

  static femode_t current() {
    femode_t mode;
    fegetmode(&mode);
    return mode;
  }

 private:
  femode_t own_ = current();
};

}  // namespace

void with_team(c10::function_ref<void()> body) {
  const int threads = in_forked_child || at::in_parallel_region() ? 1 : at::get_num_threads();
  if (threads == 1) {
    body();
    return;
  }
  tbb::task_arena& arena = arena_of(threads);
  const femode_t mode = BorrowedFloatMode::current();
  // The first thread to reach `kernel` runs its function, and the others run that function's tasks
  // until it returns. The first must be this thread, whose torch settings the body relies on.
  tbb::collaborative_once_flag kernel;
  std::atomic<bool> has_begun = false;
  std::exception_ptr failure;
  const auto lead = [&] {
    has_begun = true;
    const BorrowedFloatMode callers_mode(mode);
    team_size = threads;
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    team_size = 1;
  };
  on_torch_threads(threads, [&](int64_t member) {
    if (member == 0) {
      arena.execute([&] { tbb::collaborative_call_once(kernel, lead); });
      return;
    }
    while (!has_begun) {
      std::this_thread::yield();
    }
    tbb::collaborative_call_once(kernel, [] {});
  });
  if (failure) {
    std::rethrow_exception(failure);
  }
}

int thread_count() {
  return team_size;
}

void parallel_for(int tasks, c10::function_ref<void(int)> body) {
  if (tasks > 1 && team_size > 1) {
    const femode_t mode = BorrowedFloatMode::current();
    const auto run = [&](int task) {
      const BorrowedFloatMode callers_mode(mode);
      body(task);
    };
    tbb::parallel_for(0, tasks, run, tbb::simple_partitioner());
    return;
  }
  for (int task = 0; task < tasks; ++task) {
    body(task);
  }
}

Chunks::Chunks(int64_t size, int64_t cost) : size_(size) {
  if (team_size > 1) {
    const int64_t worthwhile = std::min(size, size * cost / kLeastNanosecondsPerTask);
    count_ = static_cast<int>(std::clamp<int64_t>(worthwhile, 1, team_size * kTasksPerThread));
  }
}

Chunks Chunks::per_thread(int64_t size) {
  Chunks chunks(size);
  chunks.count_ = std::min(chunks.count_, team_size);
  return chunks;
}

}  // namespace voxops::cpu
