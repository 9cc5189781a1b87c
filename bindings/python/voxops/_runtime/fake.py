"""Helpers for fake rules, which tell torch's tracers the shapes and dtypes of outputs.

Each rule lies beside its operator's function, in `voxops._ops`.
"""

from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]


def data_dependent_size(rows: Any) -> Any:
    """The size of a result that is made from `rows` rows, and is empty if they are."""
    return 0 if type(rows) is int and rows == 0 else torch.library.get_ctx().new_dynamic_size()


def plan_handle() -> Tensor:
    """What a schema holds in place of a backend's plan, on every device."""
    return torch.empty(1, dtype=torch.uint8, device="cpu")


def empty(like: Tensor, *shape: Any, dtype: torch.dtype | None = None) -> Tensor:
    """A tensor on the device of `like`, and by default of its dtype."""
    return like.new_empty(shape, dtype=dtype)
