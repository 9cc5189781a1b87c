"""Lets a graph give up a call that breaks its assumptions, so that the model can run it instead."""

from itertools import takewhile

import torch
from torch import fx

from voxops._deploy.fusion import arguments_of, writes
from voxops._runtime.native import ops


class GivenUp(Exception):
    """A graph's assumption does not hold for this call, and the graph has changed nothing yet."""


def _give_up_unless(holds: bool, message: str) -> None:
    if not holds:
        raise GivenUp(message)


def _leaves_no_trace(node: fx.Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return not writes(node)
    is_random = torch.Tag.nondeterministic_seeded in node.target.tags
    # The schemas of torch's norms do not say that they move their statistics.
    return not (is_random or writes(node) or "running_mean" in arguments_of(node))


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
