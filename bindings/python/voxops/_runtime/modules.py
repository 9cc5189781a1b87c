"""Shortcuts around `torch.nn.Module`, whose lookups and calls cost as much as a small kernel."""

from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module


def parameter_of(module: nn.Module, name: str) -> Any:
    """`getattr`. The name is an ordinary attribute under a parametrization or a weight norm."""
    parameters = module._parameters
    return parameters[name] if name in parameters else getattr(module, name)


def is_unobserved(module: nn.Module) -> bool:
    """Whether calling the module would do nothing but run its class's `forward`."""
    own = module.__dict__
    return not (
        own["_forward_hooks"]
        or own["_forward_pre_hooks"]
        or own["_backward_hooks"]
        or own["_backward_pre_hooks"]
        or "forward" in own
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )
