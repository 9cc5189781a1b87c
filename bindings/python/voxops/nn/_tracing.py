"""torch.fx graphs of the modules of a sparse network, for those where a trace can be trusted."""

import operator
from collections.abc import Callable
from typing import Any

from torch import fx, nn

from voxops._runtime.modules import is_unobserved
from voxops.nn._convolution import ConvolutionBase
from voxops.nn._traceable import is_traceable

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


class _Tracer(fx.Tracer):
    def __init__(self, graphs: Graphs) -> None:
        super().__init__()
        self.graphs = graphs

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return self.graphs.get(m) is None

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


def _can_be_traced(module: nn.Module) -> bool:
    has_convolution = any(isinstance(part, ConvolutionBase) for part in module.modules())
    return has_convolution and is_unobserved(module) and is_traceable(module)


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
