#pragma once

#include "convolution/tile.cuh"

namespace voxops::cuda {

struct FmaShape {
  TileShape tile;
  int thread_rows;  ///< of the result, whose sums one thread holds
  int thread_columns;
};

/// Fma reads along the rows of a tile, so it needs no swizzle. Its right tile is always by depth:
/// with both tiles by result, half of the multiply-adds would meet a register bank conflict.
constexpr StageLayout for_fma(Layout left) {
  return {.left = left, .right = Layout::by_depth, .swizzled = false};
}

/// The Math (see tile.cuh) of plain multiply-adds. It serves true float32, float64, and every type
/// on Turing.
template <class T, Layout kLayout, FmaShape kShape>
class Fma : public Tiling<T, kShape.tile, for_fma(kLayout)>, public SynchronousMath {
  using Shape = Tiling<T, kShape.tile, for_fma(kLayout)>;
  static constexpr int kThreadRows = kShape.thread_rows;
  static constexpr int kThreadColumns = kShape.thread_columns;
  static constexpr int kLanes = Shape::kChunkElements;
  using Chunk = Pack<T, kLanes>;

  // A warp is kDown x kAcross threads, which take turns at runs of rows and at chunks of columns.
  static constexpr int kAcross = std::min(Shape::kColumns / kThreadColumns, 16);
  static constexpr int kDown = kWarpSize / kAcross;
  static constexpr int kRun = Shape::kTransposed ? kLanes : 1;
  static constexpr int kWarpRows = kDown * kThreadRows;
  static constexpr int kWarpColumns = kAcross * kThreadColumns;
  static constexpr int kWarpsAcross = Shape::kColumns / kWarpColumns;
  static_assert(kThreadRows % kRun == 0 && kThreadColumns % kLanes == 0);

 public:
  static constexpr int kThreads = Shape::kRows / kWarpRows * kWarpsAcross * kWarpSize;
  static constexpr bool kAvailable = true;
  static constexpr bool kFedInBulk = true;

  __device__ void multiply(const char* stage, unsigned bands) {
    const unsigned from_my_first_band = bands >> (warp_row() / kBandRows);
    const unsigned mine = from_my_first_band % (1U << ceil_div(kWarpRows, kBandRows));
    if (mine == 0) {
      return;
    }
#pragma unroll 4
    for (int first = 0; first < Shape::kDepth; first += kLanes) {
      // kThreadRows x kLanes values of the left operand, in either layout.
      Chunk left[kThreadRows];
#pragma unroll
      for (int i = 0; i < kThreadRows; ++i) {
        left[i] =
            load(stage + (Shape::kTransposed ? Shape::Left::at(first + i % kLanes, row(i) / kLanes)
                                             : Shape::Left::at(row(i), first / kLanes)));
      }
#pragma unroll
      for (int depth = 0; depth < kLanes; ++depth) {
        add_outer_product(stage + Shape::Left::kBytes, first + depth, [&](int i) {
          return Shape::kTransposed ? left[i / kLanes * kLanes + depth].lane[i % kLanes]
                                    : left[i].lane[depth];
        });
      }
    }
  }

  __device__ void store(Real<T>* destination, int64_t pitch) const {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
#pragma unroll
      for (int j = 0; j < kThreadColumns; ++j) {
        // `volatile` keeps the stores apart. A wide store needs its sums in consecutive registers,
        // which would put each in the same register bank as its right operand in the main loop.
        static_cast<volatile Real<T>*>(destination)[row(i) * pitch + column(j)] = sums_[i][j];
      }
    }
  }

 private:
  __device__ static unsigned warp_row() {
    return threadIdx.x / kWarpSize / kWarpsAcross * kWarpRows;
  }

  // row(i) and column(j) place this thread's sums in the tile. Lanes 0 and 1 have the same columns,
  // lanes 0 and 2 the same rows, and so on. Shared memory serves a wide load in half the time when
  // lanes share addresses in either of these patterns.
  __device__ static unsigned row(int i) {
    const unsigned down = threadIdx.x % 2 + threadIdx.x % kWarpSize / (2 * kAcross) * 2;
    return warp_row() + (down + i / kRun * kDown) * kRun + i % kRun;
  }

  __device__ static unsigned column(int j) {
    const unsigned first = threadIdx.x / kWarpSize % kWarpsAcross * kWarpColumns;
    return first + (threadIdx.x / 2 % kAcross + j / kLanes * kAcross) * kLanes + j % kLanes;
  }

  __device__ static Chunk load(const char* address) {
    return *reinterpret_cast<const Chunk*>(address);
  }

  template <class Left>
  __device__ void add_outer_product(const char* right_tile, int depth, const Left& left) {
    Chunk right[kThreadColumns / kLanes];
#pragma unroll
    for (int j = 0; j < kThreadColumns; j += kLanes) {
      right[j / kLanes] = load(right_tile + Shape::Right::at(depth, column(j) / kLanes));
    }
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
#pragma unroll
      for (int step = 0; step < kThreadColumns; ++step) {
        // The rows run back and forth, so each multiply-add shares an operand with the one before.
        const int j = i % 2 == 0 ? step : kThreadColumns - 1 - step;
        sums_[i][j] =
            fma(Real<T>(left(i)), Real<T>(right[j / kLanes].lane[j % kLanes]), sums_[i][j]);
      }
    }
  }

  Real<T> sums_[kThreadRows][kThreadColumns] = {};
};

}  // namespace voxops::cuda
