"""How an operator declares valid arguments, from which the generic checks test it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

import voxops
from voxops._testing.case import FLOATS, Trial


class Scene(Trial):
    """Seeded inputs of one size and dtype, which are the same on every device."""

    def __init__(
        self, device: torch.device | str, dtype: torch.dtype = torch.float32, rows: int = 30
    ) -> None:
        super().__init__("scene", device)
        self.dtype, self.rows = dtype, rows

    def values(self, *shape: int) -> Tensor:
        """A floating tensor that gets no gradient."""
        return self.put(self.floats(*shape, dtype=self.dtype))

    def leaf(self, *shape: int) -> Tensor:
        """A floating tensor whose gradient is checked."""
        return self.values(*shape).requires_grad_()

    def cells(self) -> Tensor:
        """int32 [rows, 3], of which some repeat and some have a negative entry."""
        return self.put(self.ints(-1, 2 + round(self.rows ** (1 / 3)) // 2, self.rows, 3))

    def coords(self) -> Tensor:
        """int32 [rows, 3]: distinct cells of two dimensions, in samples 0 and 1."""
        rows, width = torch.arange(self.rows, dtype=torch.int32), math.isqrt(self.rows // 2) + 1
        return self.put(torch.stack([rows % 2, rows // 2 // width, rows // 2 % width], 1))

    def sparse(self, channels: int = 4) -> dict[str, Tensor]:
        """The arguments from which `on_sparse` builds a tensor."""
        return {"features": self.leaf(self.rows, channels), "coordinates": self.coords()}

    def tables(self) -> tuple[Tensor, Tensor]:
        """A neighbour table [rows, 3] of `coords` onto themselves, and its reverse."""
        manager, region = voxops.CoordinateManager(2), voxops.KernelRegion.cube([3, 1])
        key, _ = manager.insert_and_map(self.coords())
        table = manager.neighbors(key, key, region)
        return table, manager.neighbors(key, key, region, reverse=True)


def on_sparse(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with `features` and `coordinates` in place of its sparse tensor, so that the
    checks can vary them like any other argument."""

    def call(features: Tensor, coordinates: Tensor, **others: Any) -> Any:
        return function(voxops.SparseTensor(features, coordinates), **others)

    return call


Calls = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class Samples:
    function: Callable[..., Any]
    calls: Callable[[Scene], Calls]
    """Yields the keyword arguments of each valid call."""
    lowered: tuple[str, ...] = ()
    """The arguments that autocast casts down. It must leave all others alone."""
    filled: tuple[str, ...] = ()
    """The arguments that the function writes its results into."""
    dtypes: tuple[torch.dtype, ...] = FLOATS
    """The floating dtypes that it takes."""
    needs_rows: int = 0
    """The fewest rows that the function accepts."""
    runs_torch_kernels: bool = False
    """Whether its last bits may depend on the thread count, as those of torch's sums do."""


SAMPLES: dict[str, Samples] = {}


def samples(
    function: Callable[..., Any], **traits: Any
) -> Callable[[Callable[[Scene], Calls]], Callable[[Scene], Calls]]:
    """Add the decorated generator to SAMPLES, as the calls of `function`.

    Args:
        function: An overload in `torch.ops.voxops`, which gives the samples its name. Or any
            Python function: then they are named after the generator.
        traits: The other fields of `Samples`.
    """

    def add(calls: Callable[[Scene], Calls]) -> Callable[[Scene], Calls]:
        key = function.name() if isinstance(function, OpOverload) else calls.__name__
        if key in SAMPLES:
            raise KeyError(f"two functions have samples named {key}")
        SAMPLES[key] = Samples(function, calls, **traits)
        return calls

    return add
