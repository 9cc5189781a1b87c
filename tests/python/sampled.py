"""Runs an operator on its sample arguments, for the generic checks in every_op."""

import pytest
import torch
from torch.utils import _pytree as pytree

import voxops
from voxops._testing import SAMPLES, Scene

OPERATORS = sorted(n for n in torch._C._dispatch_get_all_op_names() if n.startswith("voxops::"))

each_function = pytest.mark.parametrize("name", SAMPLES)


def calls_of(name, device, dtype=torch.float32, rows=30):
    """The keyword arguments of each of its sample calls."""
    calls = list(SAMPLES[name].calls(Scene(device, dtype, rows)))
    assert calls, f"{name} yields no arguments"
    return calls


def copied(arguments):
    return pytree.tree_map_only(
        torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), arguments
    )


def tensors_in(value):
    found = []
    for part in pytree.tree_leaves(value):
        if isinstance(part, (voxops.SparseTensor, voxops.TensorField)):
            found += [part.C, part.F]
        elif isinstance(part, voxops.Grouping):
            found += [part.coords, part.point_to_voxel, part.order, part.offsets]
        elif torch.is_tensor(part):
            found.append(part)
    return found


def leaves_in(arguments):
    return [x for x in tensors_in(arguments) if x.requires_grad]


def outputs_of(name, arguments):
    """The tensors that the function returns or fills."""
    samples = SAMPLES[name]
    return tensors_in([samples.function(**arguments), [arguments[n] for n in samples.filled]])


def gradients_of(outputs, arguments):
    """The gradients of half the outputs' sum of squares, for the arguments that it depends on."""
    roots = [x for x in outputs if x.requires_grad]
    if not roots:
        return []
    upstream = [x.detach() for x in roots]
    grads = torch.autograd.grad(roots, leaves_in(arguments), upstream, allow_unused=True)
    return [grad for grad in grads if grad is not None]


def results_of(name, arguments):
    """The outputs and then the gradients, from copies of the arguments."""
    arguments = copied(arguments)
    outputs = outputs_of(name, arguments)
    return [x.detach() for x in outputs] + gradients_of(outputs, arguments)


def changed(arguments, changes):
    """Copies of the arguments, with each (place, change) applied. A place counts their leaves."""
    values, layout = pytree.tree_flatten(copied(arguments))
    for place, change in changes:
        values[place] = change(values[place])
    return pytree.tree_unflatten(values, layout)


def places_in(arguments):
    """The place and the value of each leaf of the arguments, as `changed` counts them."""
    return list(enumerate(pytree.tree_leaves(arguments)))
