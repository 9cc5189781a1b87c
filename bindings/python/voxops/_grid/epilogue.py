from typing import NamedTuple

from torch import Tensor, nn

from voxops._runtime.batch_norm_export import normalize_in_steps
from voxops._runtime.tracing import sizes_agree


class FixedNorm(NamedTuple):
    """A batch norm in evaluation."""

    mean: Tensor
    variance: Tensor
    scale: Tensor | None
    shift: Tensor | None
    eps: float

    @staticmethod
    def of(norm: nn.BatchNorm1d) -> "FixedNorm | None":
        """The module's live tensors, unless it would use the statistics of its input."""
        # As attributes of a module these are slow to find.
        parameter, buffer = norm._parameters, norm._buffers
        mean, variance = buffer.get("running_mean"), buffer.get("running_var")
        if norm.training or mean is None or variance is None or len(parameter) != 2:
            return None
        return FixedNorm(mean, variance, parameter["weight"], parameter["bias"], norm.eps)


class Epilogue(NamedTuple):
    """What follows a convolution's sum, in this order."""

    bias: Tensor | None = None
    norm: FixedNorm | None = None
    residual: Tensor | None = None
    relu: bool = False

    def apply(self, sums: Tensor) -> Tensor:
        """In separate steps, for sums that no single kernel makes."""
        rows = sums if self.bias is None else sums + self.bias
        rows = rows if self.norm is None else normalize_in_steps(rows, *self.norm)
        if self.residual is not None:
            check_residual(self.residual, *sums.shape)
            rows = rows + self.residual
        return (rows.relu() if self.relu else rows).to(sums.dtype)


def check_residual(residual: Tensor, *shape: int) -> None:
    if residual.dim() != 2 or not all(map(sizes_agree, residual.shape, shape)):
        raise ValueError(
            f"add_input must have features of the output's shape {list(shape)}, got "
            f"{list(residual.shape)}"
        )
