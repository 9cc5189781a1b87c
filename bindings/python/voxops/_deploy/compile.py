from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from voxops._deploy.export import (
    FEWEST_ROWS,
    check_arguments,
    export_in_this_grad_mode,
    fewest_rows,
)
from voxops._deploy.fusion import fuse_layers

_MOST_GRAPHS = 8


def _traits_of(leaf: Any) -> tuple[Any, ...]:
    """All that a graph assumes of an argument. It assumes no number of rows."""
    if isinstance(leaf, Tensor):
        return leaf.shape[1:], leaf.dim(), leaf.dtype, leaf.device, leaf.requires_grad
    return type(leaf), leaf


def _modes(leaves: list[Any]) -> Hashable:
    devices = {leaf.device.type for leaf in leaves if isinstance(leaf, Tensor)}
    autocast = [(d, torch.get_autocast_dtype(d)) for d in devices if torch.is_autocast_enabled(d)]
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), *autocast


def _state_of(model: nn.Module) -> Hashable:
    """Each layer's mode, and which tensors it has. A graph shares those, and reads their values."""
    layers, state = [model], []
    for layer in layers:  # `modules()` would take several times as long, on every call.
        layers += [child for child in layer._modules.values() if child is not None]
        state.append((id(layer), layer.training))
        for tensors in (layer._parameters, layer._buffers):
            state += [(id(t), t.requires_grad) for t in tensors.values() if t is not None]
    return tuple(state)


def _called_directly(program: ExportedProgram) -> Callable[..., Any]:
    """`program.module()`, which would look up every parameter by its path on every call."""
    stored = program.state_dict | program.constants
    specs = program.graph_signature.input_specs
    state = [stored[str(spec.target)] for spec in specs if spec.kind != InputKind.USER_INPUT]
    check_sizes = getattr(program.module(), "_guards_fn", lambda *leaves: None)

    def run(*arguments: Any) -> Any:
        leaves = pytree.tree_leaves(arguments)
        check_sizes(*leaves)
        results = program.graph_module.forward(*state, *leaves)
        return pytree.tree_unflatten(results, program.call_spec.out_spec)

    return run


class Compiled(nn.Module):
    """Runs `model` as a graph, which it builds at the first call in each mode."""

    def __init__(self, model: nn.Module, options: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.training, self._options = model, model.training, options
        self._graphs: dict[Hashable, tuple[Callable[..., Any], list[nn.Module]]] = {}

    def forward(self, *arguments: Any) -> Any:
        leaves, layout = pytree.tree_flatten(arguments)
        check_arguments(leaves)
        if fewest_rows(leaves) < FEWEST_ROWS:  # torch would compile these sizes separately.
            return self.model(*arguments)
        key = layout, *map(_traits_of, leaves), _modes(leaves), _state_of(self.model)
        if key not in self._graphs:
            self._add_graph(key, arguments)
        return self._graphs[key][0](*arguments)

    def _add_graph(self, key: Hashable, arguments: tuple[Any, ...]) -> None:
        if len(self._graphs) == _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        program = export_in_this_grad_mode(self.model, [arguments])
        fuse_layers(program.graph, needs_gradients=torch.is_grad_enabled())
        program.graph_module.recompile()
        if self._options:
            graph = torch.compile(program.module(), fullgraph=True, dynamic=True, **self._options)
        else:
            graph = _called_directly(program)
        # The key holds the layers' addresses, which no others may take while it is in use.
        self._graphs[key] = graph, list(self.model.modules())

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_graphs": {}}  # type: ignore[no-any-return]


def compile(model: nn.Module, **options: Any) -> nn.Module:
    """Runs `model` as one graph for any number of rows, with norms, sums and ReLUs fused.

    The result holds `model` and shares its parameters. It follows `train()` and `eval()`, grad mode
    and autocast, with a graph for each. Any other attribute of a layer is read only once.

    Args:
        model: A module that takes and returns tensors, and builds its sparse tensors itself.
        options: If there are any, such as `backend="inductor"`, the graph also goes through
            `torch.compile` with them. That pays where much of the model is plain torch.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    return Compiled(model, options)
