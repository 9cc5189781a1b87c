"""Checks that work both on real tensors and on those that torch.export traces with."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.fake import empty
from voxops._runtime.native import extension, ops


def is_traced(tensor: Tensor) -> bool:
    """Whether the tensor has no values, so that nothing may branch on them."""
    return type(tensor) is not Tensor and not extension.is_real(tensor)


def require(values: Tensor, holds: Tensor, message: str) -> Tensor:
    """`values`, if all of `holds` is true. An exported program checks wherever it uses them."""
    if is_traced(holds):
        checked: Tensor = ops._require.default(values, holds, message)
        return checked
    if not holds.all():
        raise ValueError(message)
    return values


def sizes_agree(first: Any, second: Any) -> bool:
    """Whether two sizes are equal. If one is symbolic, the program asserts that when it runs."""
    agree = first == second
    if not isinstance(agree, torch.SymBool):
        return bool(agree)
    torch._check(agree)
    return True


def is_known_equal(first: Any, second: Any) -> bool:
    """For shortcuts, which an exported program must not take on the strength of one example."""
    return isinstance(first, int) and isinstance(second, int) and bool(first == second)


_ASSUMES_DISTINCT = ContextVar("assumes_distinct", default=False)


@contextlib.contextmanager
def assuming_distinct_indices() -> Iterator[None]:
    """A program that is traced meanwhile asserts that spconv's indices do not repeat, for a caller
    that can run the model itself where they do."""
    token = _ASSUMES_DISTINCT.set(True)
    try:
        yield
    finally:
        _ASSUMES_DISTINCT.reset(token)


def are_all_distinct(distinct: Any, rows: Any) -> bool:
    """`is_known_equal` of the two numbers, or else what `assuming_distinct_indices` says."""
    if isinstance(distinct, torch.SymInt) and _ASSUMES_DISTINCT.get():
        return sizes_agree(distinct, rows)
    return is_known_equal(distinct, rows)


@register_fake("voxops::_require")
def _require(values: Tensor, holds: Tensor, message: str) -> Tensor:
    return empty(values, *values.shape)
