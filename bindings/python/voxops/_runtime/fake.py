"""Helpers for fake rules, which tell torch's tracers the shapes and dtypes of outputs.

Each rule lies beside its operator's function, in `voxops._ops`.
"""

from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]


def data_dependent_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def empty(like: Tensor, *shape: Any, dtype: torch.dtype | None = None) -> Tensor:
    """A tensor on the device of `like`, and by default of its dtype."""
    return like.new_empty(shape, dtype=dtype)
