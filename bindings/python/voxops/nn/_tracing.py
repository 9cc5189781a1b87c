"""torch.fx graphs of the modules of a sparse network, for those where a trace can be trusted."""

import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from torch import fx, nn

from voxops.nn._convolution import ConvolutionBase

Graphs = dict[nn.Module, fx.Graph | None]


def _recorded(operation: Callable[[Any, Any], Any]) -> Callable[[fx.Proxy, Any], fx.Proxy]:
    return lambda self, other: self.tracer.create_proxy(
        "call_function", operation, (self, other), {}
    )


class _Proxy(fx.Proxy):
    # torch.fx would record the plain operations, which leave the left side unchanged.
    __iadd__ = _recorded(operator.iadd)
    __isub__ = _recorded(operator.isub)
    __imul__ = _recorded(operator.imul)
    __itruediv__ = _recorded(operator.itruediv)

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """isinstance() asks this. In a model's code its answer would silently pick a branch."""
        asker = sys._getframe(1).f_globals.get("__name__", "")
        if asker.partition(".")[0] not in {"torch", "voxops", *sys.stdlib_module_names}:
            raise fx.proxy.TraceError("the model tests the type of a traced value")
        return _Proxy


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


class _Tracer(fx.Tracer):
    def __init__(self, graphs: Graphs) -> None:
        super().__init__()
        self.graphs = graphs

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return self.graphs.get(m) is None

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


def _can_be_traced(module: nn.Module) -> bool:
    """A tracer would silently take one branch of a test for a default argument."""
    parameters = inspect.signature(module.forward).parameters.values()
    return (
        all(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        and any(isinstance(part, ConvolutionBase) for part in module.modules())
        and not has_hooks(module)
    )


def trace_all(module: nn.Module, graphs: Graphs) -> None:
    """Children first, so that one that cannot be traced stays a single call in its parent."""
    for child in module.children():
        trace_all(child, graphs)
    graphs[module] = None
    if _can_be_traced(module):
        # Tracing runs the user's code, which may fail in any way, or store what it computes.
        attributes = {part: dict(vars(part)) for part in module.modules()}
        try:
            graph = _Tracer(graphs).trace(module)
        except Exception:
            graph = None
        for part, before in attributes.items():
            if any(isinstance(value, fx.Proxy) for value in vars(part).values()):
                graph, part.__dict__ = None, before
        graphs[module] = graph
