from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxops._runtime.arguments import Array, Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.modes import RegionType
from voxops._sparse.region import Kernel, as_region
from voxops._sparse.rows import rows_per_sample

_FORMAT = 1
KeyOrStride = CoordinateMapKey | Ints


@opaque_methods
class CoordinateManager:
    """Owns sets of distinct int32 coordinates (sample, x1, ..., xD), called maps, on one device,
    and caches what is derived from them. Leave the tensors that it returns unchanged.

    The arguments after `D` are MinkowskiEngine's, and have no effect.
    """

    def __init__(
        self,
        D: int,
        num_threads: int = -1,
        coordinate_map_type: object = None,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
    ) -> None:
        self.D = D
        self._native = extension.Manager.restore(D, [])

    def _wrap(self, key: extension.MapKey) -> CoordinateMapKey:
        return CoordinateMapKey._issued(key, self.D)

    def _unwrap(self, key: KeyOrStride) -> extension.MapKey:
        if isinstance(key, CoordinateMapKey):
            return key._native
        stride = as_ints("the key or tensor stride", key)
        return extension.MapKey(stride * self.D if len(stride) == 1 else stride, "")

    def get_coordinates(self, key: KeyOrStride) -> Tensor:
        """int32 [N, 1 + D]. A tensor stride stands for the key with that stride and no id."""
        return self._native.coordinates(self._unwrap(key))

    def size(self, key: KeyOrStride) -> int:
        return self.get_coordinates(key).shape[0]

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: Ints = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """A new map of the distinct rows, with the (index, inverse) of `voxops.unique_rows`."""
        stride = as_ints("tensor_stride", tensor_stride)
        key, index, inverse = self._native.insert(coordinates, stride, string_id)
        return self._wrap(key), (index, inverse)

    def stride(self, key: CoordinateMapKey, stride: Ints, string_id: str = "") -> CoordinateMapKey:
        """The map floored to `stride` times its tensor stride."""
        steps = as_ints("stride", stride)
        return self._wrap(self._native.stride(self._unwrap(key), steps, string_id))

    def expand(
        self, key: CoordinateMapKey, kernel: Kernel, stride: Ints = 1, *, transposed: bool = False
    ) -> CoordinateMapKey:
        """Every cell of the strided grid whose window holds a row of the map.

        If `transposed`, every row plus every offset, on the finer grid.
        """
        region, steps = as_region(kernel)._native, as_ints("stride", stride)
        return self._wrap(self._native.expand(self._unwrap(key), region, steps, transposed))

    def prune(self, key: CoordinateMapKey, mask: Tensor) -> tuple[CoordinateMapKey, Tensor]:
        """A new map of the rows where `mask` is true, and those rows."""
        kept, index = self._native.prune(self._unwrap(key), mask)
        return self._wrap(kept), index

    def union(self, keys: Sequence[CoordinateMapKey]) -> tuple[CoordinateMapKey, list[Tensor]]:
        """A new map of all their rows, grouped by sample, and where each map's rows went."""
        key, rows = self._native.unite([self._unwrap(key) for key in keys])
        return self._wrap(key), rows

    def origin(self, key: CoordinateMapKey | None = None) -> CoordinateMapKey:
        """The map with a row (sample, 0, ..., 0) for each sample of `key`, or else of any map."""
        return self._wrap(self._native.origin(None if key is None else self._unwrap(key)))

    def neighbors(
        self, fine: KeyOrStride, coarse: KeyOrStride, kernel: Kernel, *, reverse: bool = False
    ) -> Tensor:
        """int32 [coarse rows, K]: the row of `fine` at each of the kernel's offsets, or -1.

        With `reverse`, [fine rows, K]: the row of `coarse` that sees it at that offset.
        """
        keys = self._unwrap(fine), self._unwrap(coarse)
        return self._native.kernel_map(*keys, as_region(kernel)._native, reverse)

    # MinkowskiEngine's views of the above.

    def kernel_map(
        self,
        in_key: KeyOrStride,
        out_key: KeyOrStride,
        stride: Ints = 1,
        kernel_size: Ints = 3,
        dilation: Ints = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: Array | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """For each offset that has pairs, int32 [2, n]: input rows and output rows."""
        region = RegionType(region_type)._region(kernel_size, dilation, region_offset)
        fine, coarse = (out_key, in_key) if is_transpose else (in_key, out_key)
        steps = extension.per_axis("stride", as_ints("stride", stride), self.D)
        if is_pool and region._native.tiles(steps):
            pairs = [torch.stack(self.stride_map(fine, coarse))]
        else:
            table = self.neighbors(fine, coarse, region).T
            offsets, rows = (table >= 0).nonzero().unbind(1)
            counts = offsets.bincount(minlength=len(table)).tolist()
            pairs = list(torch.stack([table[offsets, rows], rows]).split(counts, dim=1))
        return {
            offset: (pair.flip(0) if is_transpose else pair).int()
            for offset, pair in enumerate(pairs)
            if pair.shape[1] > 0
        }

    get_kernel_map = kernel_map

    def stride_map(self, in_key: KeyOrStride, stride_key: KeyOrStride) -> tuple[Tensor, Tensor]:
        """The int64 rows of the finer map, ascending, and the rows of their parents."""
        parents = self._native.locate(self._unwrap(stride_key), self.get_coordinates(in_key))
        rows = (parents >= 0).nonzero()[:, 0]
        return rows, parents[rows].long()

    def origin_map(self, key: KeyOrStride) -> tuple[Tensor, list[Tensor]]:
        """The map's samples, ascending, and the int64 rows of each sample from 0 to the largest."""
        samples = self._native.coordinates(self._native.origin(self._unwrap(key)))[:, 0]
        return samples, rows_per_sample(self.get_coordinates(key)[:, 0])

    def number_of_unique_batch_indices(self) -> int:
        return self.size(self.origin())

    def union_map(
        self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey
    ) -> list[Tensor]:
        """Set `out_key` to the union. Returns int64 [2, n] per input: its rows, union rows."""
        key, places = self.union(in_keys)
        out_key._key, out_key._columns = key._key, key._columns
        return [torch.stack([torch.arange(len(p), device=p.device), p]) for p in places]

    # Copies hold the maps and how they derive from each other. The caches are built again.

    def to(self, device: torch.device | str) -> "CoordinateManager":
        """A copy on `device`. Its maps have the same names."""
        moved = CoordinateManager(self.D)
        records = [(*r[:2], r[2].to(device=device), *r[3:]) for r in self._native.records()]
        moved._native = extension.Manager.restore(self.D, records)
        return moved

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT, "dimension": self.D, "maps": self._native.records()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise ValueError("this coordinate manager was saved by a newer voxops")
        self.D = state["dimension"]
        self._native = extension.Manager.restore(self.D, state["maps"])

    def __repr__(self) -> str:
        maps = [f"({r[0]}, {r[1]!r}): {len(r[2])} rows" for r in self._native.records()]
        return f"CoordinateManager(D={self.D}, maps=[{', '.join(maps)}])"
