"""How a case is declared, and what it is given to work with."""

import functools
import itertools
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
NOT_FLOAT32 = tuple(dtype for dtype in FLOATS if dtype != torch.float32)
INDICES = (torch.int32, torch.int64)
REDUCTIONS = ("sum", "mean", "max")
LAYOUTS = ("column_slice", "transposed", "unaligned")

_Function = TypeVar("_Function", bound=Callable[..., None])


@functools.cache
def _has_dtype(device: torch.device, dtype: torch.dtype) -> bool:
    """Torch has no query that all its devices answer, so this tries a small kernel."""
    try:
        torch.ones(1, dtype=dtype, device=device).cpu()
    except (TypeError, RuntimeError):
        return False
    return True


class Trial:
    """One run of a case: a device, and random inputs that depend on the case's name alone."""

    def __init__(self, name: str, device: torch.device | str) -> None:
        self.device = torch.empty(0, device=device).device
        self._generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))

    def ints(self, low: int, end: int, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
        return torch.randint(low, end, shape, dtype=dtype, generator=self._generator)

    def floats(self, *shape: int, dtype: torch.dtype = torch.float32, scale: float = 1) -> Tensor:
        normal = torch.randn(shape, dtype=torch.float64, generator=self._generator)
        return (scale * normal).to(dtype)

    def put(self, tensor: Tensor, layout: str = "contiguous") -> Tensor:
        """A copy on the device, in one of LAYOUTS or contiguous.

        A dtype that the device lacks makes the case unsupported.
        """
        if not _has_dtype(self.device, tensor.dtype):
            raise NotImplementedError(f"{self.device} has no {tensor.dtype}")
        if layout == "column_slice":
            return torch.cat([tensor, tensor], 1).to(self.device)[:, : tensor.shape[1]]
        if layout == "transposed":
            return tensor.T.contiguous().to(self.device).T
        if layout == "unaligned":
            padded = torch.cat([tensor.new_zeros(1), tensor.flatten()])
            return padded.to(self.device)[1:].view(tensor.shape)
        return tensor.to(self.device, copy=True)

    def equal(self, got: Tensor, want: Any, dtype: torch.dtype | None = None) -> None:
        """The same values, shape and dtype, on the device. NaN equals NaN."""
        self._compare(got, torch.as_tensor(want, dtype=dtype), 0, 0)

    def close(self, got: Tensor, want: Tensor, dtype: torch.dtype, magnitude: float = 0) -> None:
        """`want`, given in float64, but for one rounding to `dtype` and the error of accumulating
        terms whose absolute values add up to `magnitude`."""
        accumulator = torch.finfo(torch.promote_types(dtype, torch.float32))
        limits = torch.finfo(dtype)
        atol = 4 * accumulator.eps * magnitude + limits.eps * limits.smallest_normal
        self._compare(got, want.to(dtype), limits.eps, atol)

    def multilinear(
        self, call: Callable[..., Tensor], reference: Callable[..., Tensor], *inputs: Tensor
    ) -> None:
        """`call` must match the float64 `reference` in its value and gradients. Both are sums of
        products of the `inputs`, so the same on absolute values bounds the rounding."""
        got = call(*inputs)
        grad = self.floats(*got.shape, dtype=got.dtype)

        def exact(change: Callable[[Tensor], Tensor]) -> list[Tensor]:
            leaves = [change(x.detach().cpu().double()).requires_grad_() for x in inputs]
            value = reference(*leaves)
            return [value.detach(), *torch.autograd.grad(value, leaves, change(grad.double()))]

        results = [got, *torch.autograd.grad(got, inputs, self.put(grad))]
        for result, want, bound in zip(results, exact(torch.clone), exact(torch.abs), strict=True):
            self.close(result, want, inputs[0].dtype, float(bound.max()) if bound.numel() else 0)

    def raises(self, text: str, call: Callable[[], object]) -> None:
        """An error that mentions `text`. A refusal by the backend passes through."""
        try:
            call()
        except NotImplementedError:
            raise
        except RuntimeError as error:
            if text not in str(error):
                raise
        else:
            raise AssertionError(f"expected an error about {text}")

    def _compare(self, got: Tensor, want: Tensor, rtol: float, atol: float) -> None:
        if got.device != self.device:
            raise AssertionError(f"a result is on {got.device}, not on {self.device}")
        torch.testing.assert_close(got.detach().cpu(), want, rtol=rtol, atol=atol, equal_nan=True)


CASES: dict[str, Callable[[Trial], None]] = {}


def case(family: str, **axes: Iterable[Any]) -> Callable[[_Function], _Function]:
    """Add the function to CASES, once for each combination of the keyword arguments' values."""

    def add(function: _Function) -> _Function:
        for values in itertools.product(*axes.values()):
            label = "-".join(str(value).removeprefix("torch.") for value in values)
            name = f"{family}/{function.__name__}" + (f"/{label}" if label else "")
            if name in CASES:
                raise KeyError(f"two cases are named {name}")
            CASES[name] = functools.partial(function, **dict(zip(axes, values, strict=True)))
        return function

    return add
