"""Modules that branch into a list of tensors, and that merge one row by row."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from voxops.spconv.core import SparseConvTensor, check_same_rows
from voxops.spconv.modules import SparseModule

__all__ = ["AddTable", "ConcatTable", "JoinTable"]


def _checked(input: Sequence[SparseConvTensor]) -> list[SparseConvTensor]:
    is_list = isinstance(input, Sequence) and len(input) > 0
    if not (is_list and all(isinstance(x, SparseConvTensor) for x in input)):
        raise TypeError(f"input must be a list of one or more SparseConvTensors, got {input!r}")
    check_same_rows(list(input))
    return list(input)


class ConcatTable(SparseModule):
    """The list of its children's outputs."""

    def add(self, module: nn.Module) -> "ConcatTable":
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]


class AddTable(SparseModule):
    """The sum of the features, on the first tensor's indices and keys."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        terms = _checked(input)
        widths = [x.features.shape[1:] for x in terms]
        if len(set(widths)) > 1:
            raise ValueError(f"input must hold tensors with equal channels, got {widths}")
        return terms[0].replace_feature(functools.reduce(operator.add, (x.features for x in terms)))


class JoinTable(SparseModule):
    """The channels side by side, on the first tensor's indices and keys."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        parts = _checked(input)
        return parts[0].replace_feature(torch.cat([x.features for x in parts], 1))
