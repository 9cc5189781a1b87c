"""spconv 2's rules for `indice_key`.

A layer's output has a copy of the input's keys and its own, so keys only flow forwards. Layers go
by their input's actual rows, and a key that does not suit them is an error.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from voxops._grid.pairs import IndicePairs
from voxops._grid.rows import Rows
from voxops._grid.tensor import GridT, GridTensor
from voxops._grid.window import Window
from voxops._runtime.tracing import sizes_agree


def _check_equal(key: Any, what: str, own: Sequence[int], keyed: Sequence[int]) -> None:
    if own != keyed:
        raise ValueError(
            f"indice_key {key!r} was made for {what} {list(keyed)}, and is used with {list(own)}"
        )


def _check_count(key: Any, own: Rows, keyed: Rows) -> None:
    if own is not keyed and not sizes_agree(own.count, keyed.count):
        raise ValueError(
            f"indice_key {key!r} was made for {keyed.count} rows, and is used with {own.count}"
        )


def pairs_for(
    input: GridTensor, key: Any, window: Window, output_padding: Sequence[int] = ()
) -> IndicePairs:
    """The pairs of any layer but an inverse."""
    shape, known = input._spatial_shape, input.find_indice_pair(key)
    if known is None:
        rows, output_shape = input._current_rows(), window.output_shape(shape, output_padding)
        return IndicePairs(window, rows, shape, output_shape, input._batch_size)
    if not window.kind == known.window.kind == "submanifold":
        raise ValueError(
            f"indice_key {key!r} is taken by a {known.window.kind} layer. Only submanifold "
            "convolutions share a key, and an inverse convolution reads one."
        )
    if window != known.window or shape != known.source_shape:
        _check_equal(key, "kernel_size", window.size, known.window.size)
        _check_equal(key, "dilation", window.dilation, known.window.dilation)
        _check_equal(key, "spatial_shape", shape, known.source_shape)
    rows = input._current_rows(known.source)
    if rows is known.source:
        return known
    _check_count(key, rows, known.source)
    return IndicePairs(window, rows, shape, shape, input._batch_size)


def pairs_to_invert(
    input: GridTensor, key: Any, kernel_size: Sequence[int]
) -> tuple[IndicePairs, Rows]:
    """The keyed pairs, and the input's rows."""
    known = input.find_indice_pair(key)
    if known is None or known.window.kind == "submanifold":
        found = "no layer" if known is None else "a submanifold layer"
        raise ValueError(
            f"an inverse convolution needs the indice_key of an earlier strided or transposed "
            f"layer, got {key!r}, which names {found}"
        )
    _check_equal(key, "kernel_size", tuple(kernel_size), known.window.size)
    _check_equal(key, "spatial_shape", input._spatial_shape, known.target_shape)
    rows = input._current_rows(known.target)
    _check_count(key, rows, known.target)
    return known, rows


def output_of(input: GridT, key: Any, pairs: IndicePairs, features: Tensor) -> GridT:
    """The output of a layer that took these pairs. It has the input's keys, and the layer's."""
    rows = pairs.target_alone() if key is None else pairs.target.as_mapped()
    output = input._successor(features, rows, pairs.target_shape)
    output.indice_dict = keys = input.indice_dict.copy()
    if key is not None:
        keys[key] = pairs
    return output


def keys_after_inverse(input: GridTensor, key: Any) -> dict[Any, IndicePairs]:
    """All keys stay. The inverted one and those after it belong to the levels that are left behind,
    so they let go of their tables, which would be built again if they were needed."""
    keys, is_left_behind = {}, False
    for name, pairs in input.indice_dict.items():
        is_left_behind |= name == key
        keys[name] = pairs.without_tables() if is_left_behind else pairs
    return keys
