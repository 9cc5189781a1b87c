#pragma once

// Tiles in shared memory, and the pipeline that fills them while earlier ones are multiplied.

#include <cstdint>

#include "convolution/operands.h"
#include "support/dtypes.cuh"
#include "support/launch.cuh"

namespace voxops::cuda {

/// A chunk is the unit in which tiles are copied and laid out.
inline constexpr int kChunkBytes = 16;

/// The byte at which a chunk lies in a tile of `rows` rows of `chunks` chunks. Rows above 128 bytes
/// are cut into panels, which are stored one after another. The swizzle is the one that wgmma
/// reads, and it spares ldmatrix its bank conflicts.
constexpr unsigned place_in_tile(unsigned row, unsigned chunk, unsigned rows, unsigned chunks,
                                 bool swizzled) {
  const unsigned width = chunks % 8 == 0 ? 8 : 4;
  const unsigned swizzle = swizzled ? row * width / 8 % width : 0;
  return ((chunk / width * rows + row) * width + (chunk % width ^ swizzle)) * kChunkBytes;
}

/// One operand of a step, as it lies in shared memory.
template <int kRows, int kRowBytes, bool kSwizzled>
struct Tile {
  static constexpr int kBytes = kRows * kRowBytes;
  static constexpr int kPanelWidth = kRowBytes % 128 == 0 ? 128 : 64;
  static constexpr int kPanelBytes = kRows * kPanelWidth;
  static constexpr int kPanels = kRowBytes / kPanelWidth;
  static constexpr int kPanelChunks = kPanelWidth / kChunkBytes;
  static_assert((kPanelWidth == 64 || kPanelWidth == 128) && kPanelBytes % (8 * kPanelWidth) == 0);

  static constexpr int at(unsigned row, unsigned chunk) {
    return place_in_tile(row, chunk, kRows, kRowBytes / kChunkBytes, kSwizzled);
  }
};

/// The shape of a block's work: a result of `rows` x `columns`, whose sums are made in steps. A
/// step multiplies a left tile by a right one, and the shared memory that holds both is a stage.
struct TileShape {
  int rows;
  int columns;
  int depth_bytes;  ///< the terms that a step adds to each sum, times the size of a value
  int stages;       ///< in the pipeline
  int blocks;       ///< that are to share a multiprocessor, which limits their registers
};

/// How the two tiles of a stage lie in shared memory.
struct StageLayout {
  Layout left;
  Layout right;
  bool swizzled;
};

/// What tensor cores read: swizzled tiles that both have the same layout.
constexpr StageLayout for_tensor_cores(Layout layout) {
  return {.left = layout, .right = layout, .swizzled = true};
}

/// The constants and tile types that follow from a shape, for values of type `T`.
template <class T, TileShape kShape, StageLayout kStage>
struct Tiling {
  using Element = T;
  static constexpr int kRows = kShape.rows;
  static constexpr int kColumns = kShape.columns;
  static constexpr int kDepth = kShape.depth_bytes / sizeof(T);
  static constexpr int kStages = kShape.stages;
  static constexpr int kBlocks = kShape.blocks;
  static constexpr Layout kLeft = kStage.left;
  static constexpr Layout kRight = kStage.right;
  static constexpr bool kSwizzled = kStage.swizzled;
  static constexpr bool kTransposed = kLeft == Layout::by_depth;
  static constexpr int kChunkElements = kChunkBytes / sizeof(T);

  template <int kExtent, Layout kLayout>
  using Operand =
      std::conditional_t<kLayout == Layout::by_depth, Tile<kDepth, kExtent * sizeof(T), kSwizzled>,
                         Tile<kExtent, kDepth * sizeof(T), kSwizzled>>;
  using Left = Operand<kRows, kLeft>;
  using Right = Operand<kColumns, kRight>;
  static constexpr int kStageBytes = Left::kBytes + Right::kBytes;
};

/// A band is this many rows of the result. A step comes with a mask that has a bit for each band,
/// and may skip the bands whose bit is clear: their rows of the left tile are all zeros.
inline constexpr int kBandRows = 16;
inline constexpr unsigned kAllBands = ~0U;

/// The part of a mask that concerns `count` bands from `first` on.
constexpr unsigned some_bands(unsigned bands, unsigned first, unsigned count) {
  return (bands >> first) & ((1U << count) - 1);
}

// A Math (Fma, Mma or Wgmma) is a Tiling that multiplies, and holds one thread's sums. It adds:
//
//   kThreads                   the threads of a block
//   kAvailable                 whether the architecture being compiled has its instructions
//   kFedInBulk                 whether Hopper's copy engine brings the weight (see weight_feed.cuh)
//   kAsynchronous              whether multiply() returns before its work is done
//   kLag                       how many stages before the current one may still be read
//   publish_copies()           makes this thread's finished copies visible to the multiplier
//   multiply(stage, bands)     adds the product of a stage's two tiles to the sums
//   end_step()                 waits until only the last kLag stages are in use
//   drain()                    waits until the sums are complete
//   store(destination, pitch)  writes the sums to their places in a matrix of the tile's size

/// The members of a Math whose multiplication has ended when multiply() returns.
struct SynchronousMath {
  static constexpr int kLag = 0;
  static constexpr bool kAsynchronous = false;

  __device__ void publish_copies() {}
  __device__ void end_step() {}
  __device__ void drain() {}
};

__device__ inline char* dynamic_shared_memory() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy a chunk to shared memory, or zeros unless it is `present`.
__device__ inline void copy_chunk(char* to, const char* from, bool present) {
  if constexpr (kArchitecture >= 800) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(present ? kChunkBytes : 0)
                 : "memory");
  } else {
    *reinterpret_cast<uint4*>(to) = present ? *reinterpret_cast<const uint4*>(from) : uint4{};
  }
}

__device__ inline void commit_copies() {
  if constexpr (kArchitecture >= 800) {
    asm volatile("cp.async.commit_group;" ::: "memory");
  }
}

/// Waits for all of this thread's committed groups of copies but the last kPending.
template <int kPending>
__device__ void wait_for_copies() {
  if constexpr (kArchitecture >= 800) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  }
}

/// Runs `steps` steps through the ring of `stages`. fetch(stage) starts the copies of the next step
/// into a stage. await(stage) waits for whatever of them did not go through copy_chunk(), and
/// returns the step's mask of bands. Called by the whole block; ends with a barrier.
template <class Math, class Fetch, class Await>
__device__ void run_pipeline(Math& math, char* stages, int steps, Fetch fetch, Await await) {
  constexpr int kAhead = Math::kStages - 1 - Math::kLag;
  int fetched = 0;
  int filling = 0;
  const auto advance = [](int& stage) { stage = stage + 1 == Math::kStages ? 0 : stage + 1; };
  const auto fetch_next = [&] {
    if (fetched++ < steps) {
      fetch(filling);
      advance(filling);
    }
    commit_copies();  // An empty group after the last step keeps the count that the wait relies on.
  };
#pragma unroll 1
  for (int step = 0; step < kAhead; ++step) {
    fetch_next();
  }
#pragma unroll 1
  for (int step = 0, ready = 0; step < steps; ++step, advance(ready)) {
    const unsigned bands = await(ready);
    wait_for_copies<kAhead - 1>();
    math.publish_copies();
    __syncthreads();
    if constexpr (Math::kAsynchronous) {
      math.multiply(stages + ready * Math::kStageBytes, bands);
      fetch_next();
    } else {
      fetch_next();
      math.multiply(stages + ready * Math::kStageBytes, bands);
    }
    math.end_step();
  }
  math.drain();
  __syncthreads();
}

}  // namespace voxops::cuda
