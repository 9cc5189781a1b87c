"""Lets a graph give up a call that breaks its assumptions, so that the model can run it instead."""

from itertools import takewhile

import torch
from torch import fx

from voxops._deploy.fusion import writes
from voxops._runtime.native import ops


class GivenUp(Exception):
    """A graph's assumption does not hold for this call, and the graph has changed nothing yet."""


def _give_up_unless(holds: bool, message: str) -> None:
    if not holds:
        raise GivenUp(message)


def _leaves_no_trace(node: fx.Node) -> bool:
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return not (is_random or writes(node) or node.target is ops._batch_norm.default)


def give_up_on_repeats(graph: fx.Graph) -> bool:
    """Makes the assertions before the graph's first lasting effect raise `GivenUp`.

    Returns whether all searches for repeated indices lie there, and so the assertions that follow
    them at once. If not, the graph must not assume that they find none.
    """
    start = set(takewhile(_leaves_no_trace, graph.nodes))
    for node in start:
        if node.target is torch.ops.aten._assert_scalar.default:
            node.target = _give_up_unless
    searches = graph.find_nodes(op="call_function", target=ops._distinct_coordinates.default)
    return start.issuperset(searches)
