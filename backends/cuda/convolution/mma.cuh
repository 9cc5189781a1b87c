#pragma once

#include "convolution/tile.cuh"

namespace voxops::cuda {

/// Stores a warp's 16 x 8 result of a tensor-core instruction, whose corner is `destination`.
__device__ inline void store_fragment(const float* sums, float* destination, int64_t pitch) {
  float* mine = destination + threadIdx.x % kWarpSize / 4 * pitch + threadIdx.x % 4 * 2;
  *reinterpret_cast<float2*>(mine) = {sums[0], sums[1]};
  *reinterpret_cast<float2*>(mine + 8 * pitch) = {sums[2], sums[3]};
}

/// The nearest TF32 value. Tensor cores would truncate, which is biased.
__device__ inline uint32_t rounded_to_tf32(uint32_t bits) {
  if constexpr (kArchitecture >= 800) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  }
  return bits;
}

/// A lane's part of 16 rows or columns of the result, by a slice of the depth.
using Fragment = Pack<uint32_t, 4>;

/// Adds `a` times a right operand of 8 columns to a warp's 16 x 8 sums.
template <class T>
__device__ void mma(float (&sums)[4], const Fragment& a, uint32_t b0, uint32_t b1) {
#define VOXOPS_MMA(depth, type)                                              \
  asm("mma.sync.aligned.m16n8k" depth ".row.col.f32." type "." type          \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a.lane[0]), "r"(a.lane[1]), "r"(a.lane[2]), "r"(a.lane[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) {
    VOXOPS_MMA("16", "f16");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    VOXOPS_MMA("16", "bf16");
  } else {
    VOXOPS_MMA("8", "tf32");
  }
#undef VOXOPS_MMA
}

struct MmaShape {
  TileShape tile;
  int warps_down;  ///< that divide the tile's rows among them
  int warps_across;
};

/// The Math (see tile.cuh) of mma.sync, for float16, bfloat16 and TF32 on Ampere and newer. A warp
/// holds a few bands of 16 rows by a few strips of 16 columns.
template <class T, Layout kLayout, MmaShape kShape>
class Mma : public Tiling<T, kShape.tile, for_tensor_cores(kLayout)>, public SynchronousMath {
  using Shape = Tiling<T, kShape.tile, for_tensor_cores(kLayout)>;
  static constexpr int kWarpsDown = kShape.warps_down;
  static constexpr int kWarpsAcross = kShape.warps_across;
  static constexpr int kBands = Shape::kRows / kWarpsDown / kBandRows;
  static constexpr int kStrips = Shape::kColumns / kWarpsAcross / 16;
  static constexpr int kSliceDepth = 2 * Shape::kChunkElements;

 public:
  static constexpr int kThreads = kWarpsDown * kWarpsAcross * kWarpSize;
  static constexpr bool kAvailable = kArchitecture >= 800;
  // Ampere has no bulk copies. Doing without them on Hopper too lets a test there run Ampere's
  // code.
  static constexpr bool kFedInBulk = false;

  __device__ void multiply(const char* stage, unsigned bands) {
    const unsigned mine = Shape::kTransposed ? kAllBands : some_bands(bands, first_band(), kBands);
    if (mine == 0) {
      return;
    }
#pragma unroll
    for (int slice = 0; slice < Shape::kDepth / kSliceDepth; ++slice) {
      Fragment right[kStrips];
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        right[strip] = load<typename Shape::Right>(stage + Shape::Left::kBytes,
                                                   (first_strip() + strip) * 16, slice);
      }
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        if ((mine >> band & 1) == 0) {
          continue;
        }
        const Fragment left = load<typename Shape::Left>(stage, (first_band() + band) * 16, slice);
#pragma unroll
        for (int j = 0; j < 2 * kStrips; ++j) {
          mma<T>(sums_[band][j], left, right[j / 2].lane[j % 2], right[j / 2].lane[j % 2 + 2]);
        }
      }
    }
  }

  __device__ void store(float* destination, int64_t pitch) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
#pragma unroll
      for (int j = 0; j < 2 * kStrips; ++j) {
        store_fragment(
            sums_[band][j],
            destination + (first_band() + band) * 16 * pitch + first_strip() * 16 + j * 8, pitch);
      }
    }
  }

 private:
  __device__ static unsigned first_band() {
    return threadIdx.x / kWarpSize / kWarpsAcross * kBands;
  }
  __device__ static unsigned first_strip() {
    return threadIdx.x / kWarpSize % kWarpsAcross * kStrips;
  }

  template <class Operand>
  __device__ static Fragment load(const char* tile, unsigned first, int slice) {
    const unsigned lane = threadIdx.x % kWarpSize;
    Fragment fragment;
    uint32_t* r = fragment.lane;
    if constexpr (!Shape::kTransposed) {
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
          : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
          : "r"(shared_address(tile) + Operand::at(first + lane % 16, 2 * slice + lane / 16)));
    } else if constexpr (sizeof(T) == 2) {
      const int at = Operand::at(16 * slice + lane / 16 * 8 + lane % 8, first / 8 + lane / 8 % 2);
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(shared_address(tile) + at));
    } else {
      // ldmatrix cannot transpose 32-bit values, so TF32 uses plain loads. They take the terms in
      // another order than mma names them, which avoids bank conflicts. Both operands use that
      // order, so the same terms meet.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned place = first + lane / 4 + i % 2 * 8;
        const int at = Operand::at(8 * slice + lane % 4 * 2 + i / 2, place / 4);
        r[i] = reinterpret_cast<const uint32_t*>(tile + at)[place % 4];
      }
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        r[i] = rounded_to_tf32(r[i]);
      }
    }
    return fragment;
  }

  float sums_[kBands][2 * kStrips][4] = {};
};

}  // namespace voxops::cuda
