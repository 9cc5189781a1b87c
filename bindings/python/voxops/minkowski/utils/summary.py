"""A table of a network's layers."""

from typing import Any

from torch import nn

from voxops.nn import ReLU

__all__ = ["summary"]


def _parameter_counts(module: nn.Module) -> tuple[int, int]:
    sizes = [(parameter.numel(), parameter.requires_grad) for parameter in module.parameters()]
    return sum(size for size, _ in sizes), sum(size for size, trainable in sizes if trainable)


def summary(model: nn.Module, summary_input: Any) -> tuple[int, int]:
    """Runs the model, and prints each layer's output shape and parameters as it is called.

    Returns the model's number of parameters, and how many of them are trainable.
    """
    rows = [("Layer", "Output", "Parameters")]

    def note(layer: nn.Module, inputs: Any, output: Any) -> None:
        shape = str(list(output.shape)) if hasattr(output, "shape") else type(output).__name__
        rows.append((type(layer).__name__, shape, f"{_parameter_counts(layer)[0]:,}"))

    layers = [layer for layer in model.modules() if _is_layer(layer)]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        model(summary_input)
    finally:
        for hook in hooks:
            hook.remove()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, shape, count in rows:
        print(f"{name:<{widths[0]}}  {shape:<{widths[1]}}  {count:>{widths[2]}}")
    total, trainable = _parameter_counts(model)
    print(f"Parameters: {total:,}, of which {trainable:,} are trainable")
    return total, trainable


def _is_layer(module: nn.Module) -> bool:
    """A module that calls no other. A ReLU never calls its `module`."""
    return isinstance(module, ReLU) or next(module.children(), None) is None
