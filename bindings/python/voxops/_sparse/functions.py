"""Functions of several sparse tensors or fields that have the same rows."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from voxops._sparse.base import FeatureRows, RowsT


def features_on_one_map(tensors: Sequence[RowsT | Sequence[RowsT]]) -> tuple[RowsT, list[Tensor]]:
    """The first of several tensors, given singly or as one list, and the features of all."""
    checked: list[Any] = listed(tensors)
    if not checked or not all(isinstance(x, FeatureRows) for x in checked):
        raise TypeError("expected one or more SparseTensors or TensorFields, or one list of them")
    if not all(checked[0]._shares_rows_with(x) for x in checked):
        raise AssertionError(f"the tensors must have equal coordinate_map_keys, got {checked}")
    return checked[0], [x._F for x in checked]


def listed(arguments: Sequence[Any]) -> list[Any]:
    """The operands of a function that takes them one by one, or as a single list."""
    is_one_list = len(arguments) == 1 and isinstance(arguments[0], Sequence)
    return list(arguments[0] if is_one_list else arguments)


def cat(*sparse_tensors: RowsT | Sequence[RowsT]) -> RowsT:
    """Join the channels of sparse tensors on one map, or of fields on the same points.

    Args:
        *sparse_tensors: Sparse tensors or fields with features [N, C1], [N, C2] and so on, or one
            list of them.

    Returns:
        A tensor of the same kind and on the same rows, with features [N, C1 + C2 + ...].

    Waits for the device:
        No, except to compare the points of fields that were built apart from each other.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [5]]), torch.tensor([[0, 0], [0, 1]]))
        >>> voxops.cat(x, 2 * x).F.tolist()
        [[1.0, 2.0], [5.0, 10.0]]
    """
    if has_torch_function(operands := listed(sparse_tensors)):  # As when torch.fx traces.
        return cast(RowsT, handle_torch_function(cat, operands, *operands))
    first, features = features_on_one_map(sparse_tensors)
    return first._sibling(torch.cat(features, 1))
