"""MinkowskiEngine's choices of algorithm and allocator. They are accepted, and have no effect."""

from voxops._runtime.backends import can_use_cuda
from voxops._sparse.modes import NumberedEnum


class MinkowskiAlgorithm(NumberedEnum):
    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


class GPUMemoryAllocatorType(NumberedEnum):
    PYTORCH = 0
    CUDA = 1


class CoordinateMapType(NumberedEnum):
    CPU = 0
    CUDA = 1


def set_gpu_allocator(backend: GPUMemoryAllocatorType) -> None:
    """Checks its argument. All memory comes from torch's allocator."""
    GPUMemoryAllocatorType(backend)


def set_memory_manager_backend(backend: GPUMemoryAllocatorType) -> None:
    """`set_gpu_allocator`."""
    set_gpu_allocator(backend)


def is_cuda_available() -> bool:
    """Whether the CUDA backend is built and torch sees a GPU."""
    return can_use_cuda()
