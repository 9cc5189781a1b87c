"""Initialisers for kernels, whose axes are not in torch's order."""

import torch
from torch import Tensor, nn

__all__ = ["kaiming_normal_"]


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """`torch.nn.init.kaiming_normal_` for a kernel [K, inputs, outputs] or [inputs, outputs]."""
    if tensor.dim() not in (2, 3):
        raise ValueError(f"tensor must be a kernel of 2 or 3 axes, got shape {list(tensor.shape)}")
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    fan = tensor.shape[:-2].numel() * tensor.shape[-2 if mode.lower() == "fan_in" else -1]
    gain = nn.init.calculate_gain(nonlinearity, a)  # type: ignore[arg-type]
    with torch.no_grad():
        return tensor.normal_(0, gain / fan**0.5)
