#pragma once

// A mock of a vendor's kernel library.
//
// Work goes to a handle's queue. Tensors are contiguous, and described apart from their memory. A
// kernel that needs scratch memory has a query for its size. An output whose length depends on the
// data is allocated at its upper bound, and the kernel writes the length to device memory.

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

enum SimStatus : uint8_t {
  SIM_SUCCESS,
  SIM_BAD_PARAMETER,
  SIM_NOT_SUPPORTED,
  SIM_WORKSPACE_TOO_SMALL,
};
enum SimDataType : uint8_t { SIM_INT32, SIM_INT64, SIM_FLOAT32, SIM_FLOAT64 };
enum SimReduction : uint8_t { SIM_REDUCE_SUM, SIM_REDUCE_MEAN, SIM_REDUCE_MAX };

inline constexpr int kSimDevices = 2;
inline constexpr int64_t kSimMaxRows = int64_t{1} << 24;

struct SimHandle;
struct SimQueue;
struct SimDescriptor;

/// Each array is in x, y, z order.
struct SimGrid {
  float size[3];
  float low[3];
  float high[3];
};

struct SimWindow {
  int64_t height;
  int64_t width;
  int kernel_height;
  int kernel_width;
  int pad_height;
  int pad_width;
};

const char* simStatusText(SimStatus status);

SimStatus simCreateQueue(SimQueue** queue, int device);
/// Kernels run when they are launched, so this only marks where real hardware would wait.
SimStatus simSyncQueue(SimQueue* queue);
void simDestroyQueue(SimQueue* queue);

SimStatus simCreateHandle(SimHandle** handle, SimQueue* queue);
void simDestroyHandle(SimHandle* handle);

/// Describes a matrix. More than kSimMaxRows rows are not supported.
SimStatus simCreateDescriptor(SimDescriptor** descriptor, SimDataType type, int64_t rows,
                              int64_t columns);
void simDestroyDescriptor(SimDescriptor* descriptor);

/// How often a kernel, named as its function is, has run on a device.
int64_t simLaunchCount(int device, const char* kernel);

/// Distinct integer rows by first occurrence. `index` and `inverse` have room for every row.
SimStatus simUniqueRowsWorkspaceSize(const SimDescriptor* rows_desc, size_t* bytes);
SimStatus simUniqueRows(SimHandle* handle, const SimDescriptor* rows_desc, const void* rows,
                        void* workspace, size_t workspace_bytes, int64_t* index, int64_t* inverse,
                        int32_t* count);

/// Each point's cell as z, y, x, or -1 three times.
SimStatus simDynamicVoxelize(SimHandle* handle, const SimGrid* grid,
                             const SimDescriptor* points_desc, const void* points, int32_t* cells);

/// The first points of the first voxels. The outputs are zeroed and have room for `max_voxels`.
SimStatus simHardVoxelizeWorkspaceSize(const SimDescriptor* points_desc, size_t* bytes);
SimStatus simHardVoxelize(SimHandle* handle, const SimGrid* grid, const SimDescriptor* points_desc,
                          const void* points, int max_points, int max_voxels, void* workspace,
                          size_t workspace_bytes, void* voxels, int32_t* voxel_cells,
                          int32_t* points_per_voxel, int32_t* count);

/// Reduces features over equal, non-negative coordinates. Outputs have room for every point.
SimStatus simScatterWorkspaceSize(const SimDescriptor* coords_desc, size_t* bytes);
SimStatus simScatter(SimHandle* handle, SimReduction reduction, const SimDescriptor* features_desc,
                     const void* features, const SimDescriptor* coords_desc, const void* coords,
                     void* workspace, size_t workspace_bytes, void* voxel_features,
                     void* voxel_coords, int32_t* point_to_voxel, int32_t* points_per_voxel,
                     int32_t* count);

/// `voxels_desc` describes `voxel_grad` and `voxel_features`; `features_desc` also describes
/// `grad`.
SimStatus simScatterBackwardWorkspaceSize(const SimDescriptor* voxels_desc, size_t* bytes);
SimStatus simScatterBackward(SimHandle* handle, SimReduction reduction,
                             const SimDescriptor* voxels_desc, const void* voxel_grad,
                             const void* voxel_features, const SimDescriptor* features_desc,
                             const void* features, const int32_t* point_to_voxel,
                             const int32_t* points_per_voxel, void* workspace,
                             size_t workspace_bytes, void* grad);

/// For each int32 query and offset, the row of `coords` at their sum, or -1. Offsets lack column 0.
SimStatus simNeighborSearchWorkspaceSize(const SimDescriptor* coords_desc, size_t* bytes);
SimStatus simNeighborSearch(SimHandle* handle, const SimDescriptor* coords_desc,
                            const int32_t* coords, const SimDescriptor* queries_desc,
                            const int32_t* queries, const SimDescriptor* offsets_desc,
                            const int32_t* offsets, void* workspace, size_t workspace_bytes,
                            int32_t* neighbors);

/// Reduces the features that each row of a table names. `winners` may be null.
SimStatus simPool(SimHandle* handle, SimReduction reduction, const SimDescriptor* features_desc,
                  const void* features, const SimDescriptor* neighbors_desc,
                  const int32_t* neighbors, void* pooled, int32_t* counts, int32_t* winners);

/// `counts` is null but for a mean, and `winners` but for a maximum.
SimStatus simPoolBackward(SimHandle* handle, const SimDescriptor* pooled_desc,
                          const void* pooled_grad, const SimDescriptor* reverse_desc,
                          const int32_t* reverse, const int32_t* counts, const int32_t* winners,
                          void* grad);

/// A column of `col` for the window of each listed pixel of an image [channels, height, width].
SimStatus simMaskedIm2col(SimHandle* handle, const SimWindow* window, const void* image,
                          const int64_t* rows, const int64_t* columns,
                          const SimDescriptor* col_desc, void* col);

/// Assigns a column of `col` to each listed pixel.
SimStatus simMaskedCol2im(SimHandle* handle, const SimDescriptor* col_desc, const void* col,
                          const int64_t* rows, const int64_t* columns, int64_t height,
                          int64_t width, void* image);

}  // extern "C"
#pragma GCC visibility pop
