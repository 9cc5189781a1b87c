#pragma once

#include "convolution/mma.cuh"
#include "convolution/wgmma_instruction.cuh"

namespace voxops::cuda {

struct WgmmaShape {
  TileShape tile;
  /// How many steps may still be multiplying when the next begins. wgmma reads shared memory by
  /// itself, so with 1 a step's barrier and copies hide behind the step before. That takes a stage
  /// away from the copies in flight.
  int lag = 0;
};

/// The Math (see tile.cuh) of Hopper's wgmma. Each warpgroup, of four warps, holds 64 whole rows.
template <class T, Layout kLayout, WgmmaShape kShape>
class Wgmma : public Tiling<T, kShape.tile, for_tensor_cores(kLayout)> {
  using Shape = Tiling<T, kShape.tile, for_tensor_cores(kLayout)>;
  static constexpr int kGroupRows = 64;
  static constexpr int kGroupBands = kGroupRows / kBandRows;
  static constexpr int kGroupThreads = 4 * kWarpSize;
  static constexpr int kSliceDepth = 2 * Shape::kChunkElements;

 public:
  using typename Shape::Left;
  using typename Shape::Right;
  static_assert(!Shape::kTransposed || Left::kPanelWidth == kGroupRows * sizeof(T));

  static constexpr int kThreads = Shape::kRows / kGroupRows * kGroupThreads;
  static constexpr bool kAvailable = kIsHoppersOwn;
  static constexpr int kLag = kShape.lag;
  static constexpr bool kAsynchronous = true;
  static constexpr bool kFedInBulk = true;

  __device__ void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  __device__ void multiply(const char* stage, unsigned bands) {
    if (Shape::kTransposed || some_bands(bands, kGroupBands * group_, kGroupBands) != 0) {
      const int mine = Shape::kTransposed ? Left::kPanelBytes : kGroupRows * Left::kPanelWidth;
      const uint64_t left = describe<Left>(stage + group_ * mine);
      const uint64_t right = describe<Right>(stage + Left::kBytes);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (int slice = 0; slice < Shape::kDepth / kSliceDepth; ++slice) {
        wgmma<T, Shape::kTransposed>(sums_, left + start_of<Left>(slice),
                                     right + start_of<Right>(slice));
      }
      // The commit must stay inside the branch. After it, it would close a second, empty group, and
      // the wait in end_step() would cover this step's products, whatever the lag.
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    } else {
      wait<0>();
    }
  }

  __device__ void end_step() { wait<kLag>(); }

  __device__ void drain() {
    wait<0>();
#pragma unroll
    for (float& sum : sums_) {
      asm volatile("" : "+f"(sum)::"memory");  // No read may move above the wait.
    }
  }

  __device__ void store(float* destination, int64_t pitch) const {
#pragma unroll
    for (int j = 0; j < Shape::kColumns / 8; ++j) {
      store_fragment(sums_ + 4 * j, destination + threadIdx.x / kWarpSize * 16 * pitch + 8 * j,
                     pitch);
    }
  }

  // If the right tile is interleaved (see operands.h), this thread's sums are kOwnPacks packs in
  // each of kOwnRows rows of the tile.

  static constexpr int kOwnRows = 2;
  static constexpr int kOwnPacks = Shape::kColumns / Shape::kChunkElements / 4;

  __device__ static int own_row(int row) { return warp_id() * kBandRows + row * 8 + lane_id() / 4; }

  __device__ static int own_column(int pack) {
    return (pack * 4 + lane_id() % 4) * Shape::kChunkElements;
  }

  __device__ auto own_sums(int row, int pack) const {
    Pack<float, Shape::kChunkElements> sums;
#pragma unroll
    for (int lane = 0; lane < Shape::kChunkElements; ++lane) {
      const int run = (pack * Shape::kChunkElements + lane) / 2;
      sums.lane[lane] = sums_[4 * run + 2 * row + lane % 2];
    }
    return sums;
  }

 private:
  template <int kPending>
  __device__ static void wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  }

  /// The chunk of a tile at which a slice of the depth starts.
  template <class Operand>
  static constexpr int start_of(int slice) {
    return (Shape::kTransposed ? Operand::at(slice * kSliceDepth, 0) : Operand::at(0, 2 * slice)) /
           kChunkBytes;
  }

  /// The descriptor through which wgmma finds a tile. From the low bits up, it holds the tile's
  /// address, the distance between panels and the distance between runs of 8 rows, all counted in
  /// chunks, and then the code of the swizzle: 1 for 128 bytes, 2 for 64.
  template <class Operand>
  __device__ static uint64_t describe(const char* tile) {
    constexpr uint64_t kPanelStep = Shape::kTransposed ? Operand::kPanelBytes / kChunkBytes : 1;
    constexpr uint64_t kRowsStep = 8 * Operand::kPanelChunks;
    constexpr uint64_t kSwizzle = Operand::kPanelWidth == 128 ? 1 : 2;
    return shared_address(tile) % (1 << 18) / kChunkBytes | kPanelStep << 16 | kRowsStep << 32 |
           kSwizzle << 62;
  }

  // This thread's warpgroup. The shuffle tells the compiler that all lanes have the same value.
  unsigned group_ = __shfl_sync(kFullWarp, threadIdx.x / kGroupThreads, 0);
  float sums_[Shape::kColumns / 2] = {};
};

}  // namespace voxops::cuda
