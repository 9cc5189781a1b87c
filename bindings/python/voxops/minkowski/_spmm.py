"""The product of a COO matrix and a dense one, summed in a fixed order."""

from collections.abc import Sequence

from torch import Tensor

from voxops._runtime.arguments import check_tensors
from voxops._sparse import rows as row_moves


def check_index(name: str, index: Tensor, end: int, entries: Tensor) -> None:
    """Raises unless `index` has an integer in [0, end) for each of `entries`. It waits for them."""
    fits = index.dim() == 1 and index.shape == entries.shape and not index.is_floating_point()
    if not fits or bool(((index < 0) | (index >= end)).any()):
        raise ValueError(
            f"{name} must hold an index below {end} for each of {len(entries)} entries"
        )


def spmm(
    rows: Tensor,
    cols: Tensor,
    vals: Tensor,
    size: Sequence[int],
    mat: Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> Tensor:
    """The COO matrix of this size times `mat`. The last two arguments have no effect."""
    check_tensors(rows=rows, cols=cols, vals=vals, mat=mat)
    if mat.dim() != 2 or len(size) != 2 or len(mat) != size[1]:
        raise ValueError(f"mat must be a matrix that fits size {list(size)}, got {list(mat.shape)}")
    check_index("rows", rows, size[0], vals)
    check_index("cols", cols, size[1], vals)
    return row_moves.reduced(row_moves.to_points(mat, cols) * vals[:, None], rows, size[0], "sum")
