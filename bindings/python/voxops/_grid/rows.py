from typing import NamedTuple

import torch
from torch import Tensor

from voxops._grid.cells import Cells
from voxops._runtime.arguments import check_tensors
from voxops._runtime.tracing import are_all_distinct, is_traced, sizes_agree
from voxops._sparse.rows import to_points


def check_features(features: Tensor, rows: int) -> None:
    if features.dim() != 2 or not sizes_agree(features.shape[0], rows):
        raise ValueError(
            f"features must be a matrix with the {rows} rows of indices, got shape "
            f"{list(features.shape)}"
        )


class Repeats(NamedTuple):
    """How rows that share cells relate to the map: the index and the inverse of `unique_rows`."""

    first_rows: Tensor
    cell_of_row: Tensor


class Rows:
    """A tensor's `indices`, which callers may edit, and their map, which never changes.

    One of the two is given, and the other is made when it is first needed. So a network that does
    not look at the indices of a level never pays for them.
    """

    __slots__ = ("_cells", "_indices", "_version", "repeats")

    def __init__(self, source: Tensor | Cells, repeats: Repeats | None = None) -> None:
        self._indices = source if isinstance(source, Tensor) else None
        self._cells = None if isinstance(source, Tensor) else source
        self._version = 0
        self.repeats = repeats
        """None if the rows are known to be distinct. It is valid once they have their map."""

    @staticmethod
    def checked(indices: Tensor) -> "Rows":
        check_tensors(indices=indices)
        if indices.dim() != 2 or indices.dtype not in (torch.int32, torch.int64):
            raise ValueError(
                "indices must be int32 [N, 1 + D] with the sample first, got "
                f"{indices.dtype} {list(indices.shape)}"
            )
        return Rows(indices)

    @property
    def indices(self) -> Tensor:
        if self._indices is None:
            with torch.inference_mode(False):  # An inference tensor does not count its edits.
                indices = self._indices_of_map()
            self._version, self._indices = indices._version, indices
        return self._indices

    @property
    def cells(self) -> Cells:
        if self._cells is None:
            indices = self.indices
            cells, first_rows, cell_of_row = Cells.of(indices)
            if not are_all_distinct(first_rows.shape[0], indices.shape[0]):
                self.repeats = Repeats(first_rows, cell_of_row)
            self._version = 0 if indices.is_inference() else indices._version
            self._cells = cells
        return self._cells

    @property
    def dimension(self) -> int:
        return self.indices.shape[1] - 1 if self._cells is None else len(self._cells.stride)

    @property
    def count(self) -> int:
        """The number of rows that the map was made from, repeats included."""
        coordinates = self.cells.coordinates
        return (coordinates if self.repeats is None else self.repeats.cell_of_row).shape[0]

    def _indices_of_map(self) -> Tensor:
        distinct = self.cells.indices()
        return distinct if self.repeats is None else distinct[self.repeats.cell_of_row]

    def _is_edited(self) -> bool:
        """Whether the indices may have changed since they matched the map."""
        if self._indices is None or self._cells is None:
            return False
        if not self._indices.is_inference():
            return self._indices._version != self._version
        return not (is_traced(self._indices) or self._indices.equal(self._indices_of_map()))

    def shows(self, other: "Rows") -> bool:
        """Whether both have the very same `indices`, so that this map can serve the other."""
        return other._indices is self._indices and self._indices is not None

    def as_edited(self) -> "Rows":
        """The rows that the indices hold now."""
        return Rows(self.indices) if self._is_edited() else self

    def as_mapped(self) -> "Rows":
        """The rows that the map holds, for a layer's output.

        They share their `indices` if they can. Those of inference mode are left behind, since each
        check for an edit of them waits for the device.
        """
        cells = self.cells
        if self._indices is None or not (self._indices.is_inference() or self._is_edited()):
            return self
        return Rows(cells, self.repeats)

    def without_tables(self) -> "Rows":
        return Rows(self.cells.without_tables(), self.repeats)

    def one_per_cell(self, features: Tensor) -> Tensor:
        """The first row of each cell."""
        if self.repeats is None:
            return features  # The operators check their rows.
        check_features(features, self.count)
        return features.index_select(0, self.repeats.first_rows)

    def one_per_row(self, features: Tensor) -> Tensor:
        """Each row's copy of its cell's features."""
        return features if self.repeats is None else to_points(features, self.repeats.cell_of_row)
