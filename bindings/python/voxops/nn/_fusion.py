"""Folds batch norm, a residual sum and ReLU into the convolution before them."""

import copy
import operator
from typing import Any

import torch
from torch import fx, nn
from torch.nn.utils.parametrize import is_parametrized

from voxops._runtime.arguments import accumulator_of
from voxops._runtime.modules import is_unobserved
from voxops._sparse.tensor import SparseTensor
from voxops.nn._convolution import ConvolutionBase
from voxops.nn._normalization import BatchNorm
from voxops.nn._pointwise import ReLU
from voxops.nn._reach import reach_into_children
from voxops.nn._tracing import Graphs, trace_all

_SUMS = (operator.add, operator.iadd)
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_HARMLESS = (ConvolutionBase, BatchNorm, nn.Identity)
"""These layers never write to their input."""


class FusedConvolution(nn.Module):
    """Computes `relu(convolution(x) + residual)` in one kernel.

    `nn.fuse_for_inference` makes these layers, after folding a batch norm into the convolution.

    Args:
        convolution: Any of the three sparse convolution layers.
        relu: Whether to apply ReLU at the end.

    Call:
        It takes a sparse tensor `x` with features [N, in_channels], and optionally a `residual` to
        add. It returns a sparse tensor with features [M, out_channels]. The sum shares the kernel
        if the residual is a sparse tensor on the rows of `x` and the convolution keeps those rows.

    Waits for the device:
        Only to make a map, as the convolution or the sum would.

    Examples:
        >>> coords = torch.tensor([[0, 0, 0, 0], [0, 1, 0, 0], [0, 5, 0, 0]])
        >>> x = voxops.SparseTensor(torch.ones(3, 4), coords)
        >>> layer = voxops.nn.Convolution(4, 4, kernel=3)
        >>> fused = voxops.nn.FusedConvolution(layer, relu=True)
        >>> torch.allclose(fused(x, x).F, (layer(x) + x).F.relu(), atol=1e-6)
        True
    """

    def __init__(self, convolution: ConvolutionBase, relu: bool) -> None:
        super().__init__()
        self.convolution, self.relu = convolution, relu

    def forward(self, x: SparseTensor, residual: Any = None) -> SparseTensor:
        layer = self.convolution
        if residual is None:
            return layer._run(x, relu=self.relu)
        if (
            isinstance(residual, SparseTensor)
            and max(layer.stride) == 1
            and not layer.expand_coordinates
            and residual._shares_rows_with(x)
            and (residual.shape[1], residual.dtype) == (layer.out_channels, x.dtype)
        ):
            return layer._run(x, residual=residual.F, relu=self.relu)
        total: SparseTensor = layer._run(x) + residual
        return total._sibling(total.F.relu()) if self.relu else total

    def extra_repr(self) -> str:
        return f"relu={self.relu}"


@torch.no_grad()
def _folded(layer: ConvolutionBase, norm: Any) -> ConvolutionBase:
    """A copy of the layer whose weight and bias also do the work of the batch norm after it."""
    layer, wide = copy.deepcopy(layer), accumulator_of(layer.kernel.dtype)
    scale = (norm.running_var.to(wide) + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    centre = norm.running_mean.to(wide) - (0 if layer.bias is None else layer.bias[0])
    bias = (norm.bias if norm.affine else 0) - centre * scale
    layer.kernel.copy_(layer.kernel * scale)
    layer.bias = nn.Parameter(bias[None].to(layer.kernel.dtype), requires_grad=False)
    return layer


class _Rewriter:
    """Replaces chains of nodes in one traced module by calls of `FusedConvolution`."""

    def __init__(self, root: fx.GraphModule) -> None:
        self.root = root
        self.fused_nodes: set[fx.Node] = set()

    def layer(self, node: fx.Node | None, kind: Any) -> Any:
        """The module that `node` calls on one input, if it is of this kind and adds nothing."""
        if node is None or node.op != "call_module" or len(node.args) != 1 or node.kwargs:
            return None
        module = self.root.get_submodule(str(node.target))
        is_ours = type(module).forward.__module__.startswith(("voxops.", "torch."))
        is_plain = all(is_unobserved(m) and not is_parametrized(m) for m in module.modules())
        return module if isinstance(module, kind) and is_ours and is_plain else None

    def is_relu(self, node: fx.Node) -> bool:
        function = getattr(node.target, "__module__", ""), getattr(node.target, "__name__", "")
        return function == ("voxops.minkowski.MinkowskiFunctional", "relu") or bool(
            self.layer(node, ReLU)
        )

    def changes_nothing(self, first: fx.Node, last: fx.Node) -> bool:
        """Whether the nodes between the two leave their inputs alone."""
        node = first.next
        while node is not last:
            if node not in self.fused_nodes and not self.layer(node, _HARMLESS):
                return False
            node = node.next
        return True

    def fuse(self, start: fx.Node) -> None:
        """Merges a convolution's node with whichever of a norm, a sum and a ReLU follow it."""
        layer, chain, residual = self.layer(start, ConvolutionBase), [start], None

        def following() -> fx.Node | None:
            users = list(chain[-1].users)
            return (
                users[0] if len(users) == 1 and self.changes_nothing(chain[-1], users[0]) else None
            )

        node = following()
        norm = getattr(self.layer(node, BatchNorm), "bn", None)
        if (
            node
            and isinstance(norm, nn.modules.batchnorm._BatchNorm)
            and norm.running_mean is not None
        ):
            layer = _folded(layer, norm)
            chain.append(node)
            node = following()
        # The chain must be the left side, since the order of a union's rows depends on it.
        if node and node.target in _SUMS and node.args[1] is not chain[-1]:
            residual = node.args[1]
            chain.append(node)
            node = following()
        if relu := bool(node and self.is_relu(node)):
            chain.append(node)  # type: ignore[arg-type]
        if len(chain) > 1:
            self.replace(chain, FusedConvolution(layer, relu), (start.args[0], residual))

    def replace(self, chain: list[fx.Node], module: nn.Module, inputs: tuple[Any, ...]) -> None:
        graph, name = self.root.graph, f"fused_{chain[0].name}"
        while hasattr(self.root, name):  # The model may have a layer of that name.
            name += "_"
        self.root.add_submodule(name, module)
        with graph.inserting_after(chain[-1]):
            fused = graph.call_module(name, inputs)
        chain[-1].replace_all_uses_with(fused)
        self.fused_nodes.add(fused)
        for node in reversed(chain):
            graph.erase_node(node)


def _fused(module: nn.Module, graphs: Graphs, reach: float = 0) -> nn.Module:
    """`reach` is how many levels deep the module's parent looks into it."""
    if reach > 0 and not isinstance(module, _CONTAINERS):
        return module  # The parent may call any of its methods.
    traced = graphs.get(module)
    if traced is None or reach > 0:
        for name, own_reach in reach_into_children(module).items():
            child = module.get_submodule(name)
            module._modules[name] = _fused(child, graphs, max(own_reach, reach - 1))
        return module
    graph = fx.Graph()  # A copy that names no private tracer, so that it can be pickled.
    graph.output(graph.graph_copy(traced, {}))
    root = fx.GraphModule(module, graph, type(module).__name__)
    rewriter = _Rewriter(root)
    for node in list(graph.nodes):
        if rewriter.layer(node, ConvolutionBase):
            rewriter.fuse(node)
        elif node.op == "call_module" and not node._erased:
            root.add_submodule(node.target, _fused(root.get_submodule(node.target), graphs))
    root.delete_all_unused_submodules()
    root.recompile()
    return root


def fuse_for_inference(model: nn.Module) -> nn.Module:
    """Fold the batch norm, the residual sum and the ReLU after each convolution into it.

    It traces the model with `torch.fx`. A module that cannot be traced stays as it is, and the
    children that it only calls are still fused.

    Args:
        model: Any module. It may take and return sparse tensors. Load its weights first, since the
            copy's state dict has other keys.

    Returns:
        A frozen copy of the model in eval mode, which is called in the same way.

    Waits for the device:
        The copy waits where the model does.

    Examples:
        >>> nn = voxops.nn
        >>> model = torch.nn.Sequential(nn.Convolution(4, 8, 3), nn.BatchNorm(8), nn.ReLU())
        >>> [type(layer).__name__ for layer in nn.fuse_for_inference(model).children()]
        ['FusedConvolution']
    """
    model = copy.deepcopy(model).requires_grad_(False).eval()
    graphs: Graphs = {}
    trace_all(model, graphs)
    return _fused(model, graphs).eval()
