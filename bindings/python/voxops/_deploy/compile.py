from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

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
from voxops._deploy.giving_up import GivenUp, give_up_on_repeats
from voxops._runtime.tracing import assuming_distinct_indices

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


def _values_of(name: str, layers: Sequence[nn.Module]) -> Iterator[Any]:
    """The entries of each layer's dictionary of this name."""
    return chain.from_iterable(map(dict.values, map(attrgetter(name), layers)))


def _state_of(layers: Sequence[nn.Module]) -> Hashable:
    """Each layer's mode, and which children and tensors it has. A graph shares the tensors, and
    reads their values. This runs on every call, so it has no loop in Python."""
    tensors = [*_values_of("_parameters", layers), *_values_of("_buffers", layers)]
    return (
        tuple(map(id, chain(layers, _values_of("_modules", layers), tensors))),
        tuple(map(attrgetter("training"), layers)),
        tuple(map(getattr, tensors, repeat("requires_grad"), repeat(False))),
    )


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


class _Graph(NamedTuple):
    run: Callable[..., Any]
    layers: list[nn.Module]
    """Kept alive, since the graph's key holds their addresses, which no other layer may take."""


class Compiled(nn.Module):
    """Runs `model` as a graph, which it builds at the first call in each mode."""

    def __init__(self, model: nn.Module, options: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.training, self._options = model, model.training, options
        self._graphs: dict[Hashable, _Graph] = {}
        self._layers: list[nn.Module] = []

    def forward(self, *arguments: Any) -> Any:
        leaves, layout = pytree.tree_flatten(arguments)
        check_arguments(leaves)
        if fewest_rows(leaves) < FEWEST_ROWS:  # torch would compile these sizes separately.
            return self.model(*arguments)
        call = layout, *map(_traits_of, leaves), _modes(leaves)
        graph = self._graphs.get((call, _state_of(self._layers)))
        if graph is None or self._layers[0] is not self.model:  # It may have other layers by now.
            self._layers = list(self.model.modules())
            key = call, _state_of(self._layers)
            if key not in self._graphs:
                self._add_graph(key, arguments)
            graph = self._graphs[key]
        try:
            return graph.run(*arguments)
        except GivenUp:
            pass  # The model runs outside the handler, so that its errors stand alone.
        return self.model(*arguments)

    def _export(self, arguments: tuple[Any, ...]) -> ExportedProgram:
        """A program that allows for repeated indices of spconv's is slower than the eager model,
        which can look. So it assumes that there are none, wherever it is able to give up."""
        if not self._options:
            with assuming_distinct_indices():
                program = export_in_this_grad_mode(self.model, [arguments])
            if give_up_on_repeats(program.graph):
                return program
        return export_in_this_grad_mode(self.model, [arguments])

    def _add_graph(self, key: Hashable, arguments: tuple[Any, ...]) -> None:
        if len(self._graphs) == _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        program = self._export(arguments)
        fuse_layers(program.graph, needs_gradients=torch.is_grad_enabled())
        program.graph_module.recompile()
        if self._options:
            run = torch.compile(program.module(), fullgraph=True, dynamic=True, **self._options)
        else:
            run = _called_directly(program)
        self._graphs[key] = _Graph(run, self._layers)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_graphs": {}, "_layers": []}  # type: ignore[no-any-return]


def compile(model: nn.Module, **options: Any) -> nn.Module:
    """Run a model as one graph for any number of rows, with norms, sums and ReLUs fused.

    It is meant for training. For inference, see `capture`.

    Args:
        model: A module that takes and returns plain tensors, and builds its sparse tensors itself.
        **options: If there are any, such as `backend="inductor"`, the graph also goes through
            `torch.compile` with them. That pays where much of the model is plain torch.

    Returns:
        A module that is called like `model`, holds it, and shares its parameters. It follows
        `train()` and `eval()`, grad mode and autocast, and builds a graph at the first call in
        each. Any other attribute of a layer is read only once.

    Waits for the device:
        The graph waits wherever one of its operators does, as when it makes a map.

    Examples:
        >>> compiled = voxops.compile(voxops.nn.BatchNorm1d(4))
        >>> compiled(torch.rand(50, 4)).shape, compiled(torch.rand(70, 4)).shape
        (torch.Size([50, 4]), torch.Size([70, 4]))
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    return Compiled(model, options)
