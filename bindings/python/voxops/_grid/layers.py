"""What the layers of spconv and of mmcv have in common. They differ in their keys and weights."""

from typing import Any

import torch
from torch import Tensor, nn

from voxops._grid.epilogue import Epilogue, FixedNorm
from voxops._grid.tensor import GridT, GridTensor
from voxops._grid.window import Kind, Window, count_taps, per_axis
from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.modules import parameter_of
from voxops._runtime.native import extension


def check_grid_tensor(input: object) -> None:
    if not isinstance(input, GridTensor):
        raise TypeError(f"input must be a SparseConvTensor, got {type(input).__name__}")


def _channels(name: str, value: int) -> int:
    given = as_ints(name, value)
    if len(given) != 1 or not 1 <= given[0] <= extension.MAX_CHANNELS:
        raise ValueError(f"{name} must be from 1 to {extension.MAX_CHANNELS}, got {value}")
    return given[0]


class WindowLayer(nn.Module):
    """A convolution or a pooling. It reads its geometry from its attributes on each call."""

    def __init__(
        self, ndim: int, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints
    ) -> None:
        super().__init__()
        if ndim < 1:
            raise ValueError(f"ndim must be positive, got {ndim}")
        self.ndim = ndim
        self.kernel_size = per_axis("kernel_size", kernel_size, ndim)
        self.stride = per_axis("stride", stride, ndim)
        self.padding = per_axis("padding", padding, ndim, least=0)
        self.dilation = per_axis("dilation", dilation, ndim)
        count_taps(self.kernel_size)

    def _moving_window(self, kind: Kind) -> Window:
        geometry = self.kernel_size, self.stride, self.padding, self.dilation
        return Window(kind, *map(tuple, geometry))

    def _check_input(self, input: GridTensor) -> None:
        check_grid_tensor(input)
        if len(input._spatial_shape) != self.ndim:
            raise ValueError(
                f"input must have the layer's {self.ndim} spatial dimensions, got spatial_shape "
                f"{input._spatial_shape}"
            )

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "indice_key")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name))


class GridConvolution(WindowLayer):
    """A subclass gives the weight's layout and `_convolve`. Its constructor calls `_configure` and
    then `_allocate`."""

    weight: nn.Parameter
    bias: nn.Parameter | None

    def _configure(
        self,
        in_channels: int,
        out_channels: int,
        groups: int,
        subm: bool,
        output_padding: Ints,
        transposed: bool,
        inverse: bool,
        indice_key: Any,
    ) -> None:
        if groups != 1:
            raise ValueError(f"groups must be 1, got {groups}")
        self.in_channels = _channels("in_channels", in_channels)
        self.out_channels = _channels("out_channels", out_channels)
        self.output_padding = per_axis("output_padding", output_padding, self.ndim, least=0)
        if any(self.output_padding) and not transposed:
            raise ValueError(f"output_padding needs a transposed convolution, got {output_padding}")
        self.groups, self.indice_key = groups, indice_key
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self.conv1x1 = count_taps(self.kernel_size) == 1

    def _allocate(self, bias: bool) -> None:
        self.weight = nn.Parameter(torch.empty(self._weight_shape()))
        self.bias = nn.Parameter(torch.empty(self.out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        raise NotImplementedError

    def _weight_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _checked_weight(self) -> Tensor:
        """Callers may assign one, and another layout could have a fitting number of values."""
        weight: Tensor = parameter_of(self, "weight")
        if weight.shape != self._weight_shape():
            raise ValueError(
                f"weight must have shape {list(self._weight_shape())}, got {list(weight.shape)}"
            )
        return weight

    def _convolve(
        self, input: GridT, norm: FixedNorm | None, residual: Tensor | None, relu: bool
    ) -> GridT:
        """`forward`, with a longer epilogue. A layer with `conv1x1` takes no norm and no ReLU."""
        raise NotImplementedError

    def _check_input(self, input: GridTensor) -> None:
        super()._check_input(input)
        features = input._features
        if features.shape[1:] != (self.in_channels,):
            raise ValueError(
                f"features must be [N, {self.in_channels}] for this layer's in_channels, got shape "
                f"{list(features.shape)}"
            )

    def _multiply(self, input: GridT, bias: Tensor | None, residual: Tensor | None) -> GridT:
        """A kernel of size 1, which needs no map. It reads the weight's memory as [in, out]
        whatever its shape says, since checkpoints were trained that way."""
        features = input._features
        weight = parameter_of(self, "weight").reshape(self.in_channels, self.out_channels)
        is_cast = torch.is_autocast_enabled(features.device.type)
        if features.device != weight.device or (features.dtype != weight.dtype and not is_cast):
            raise ValueError(
                f"features must have the weight's device, and its dtype unless autocast is on, got "
                f"{features.dtype} on {features.device} for {weight.dtype} on {weight.device}"
            )
        if is_cast and features.dtype != torch.float64:  # Not every backend casts for torch.
            low = torch.get_autocast_dtype(features.device.type)
            features, weight = features.to(low), weight.to(low)
        sums = (
            features.mm(weight) if bias is None else bias.to(weight.dtype).addmm(features, weight)
        )
        return input._sibling(sums if residual is None else Epilogue(residual=residual).apply(sums))

    def extra_repr(self) -> str:
        bias = "" if self.bias is not None else ", bias=False"
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}{bias}"
