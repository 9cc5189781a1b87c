"""Cases and samples for instance norm and batch norm."""

from typing import Any

import torch
from torch import Tensor

import voxops
from voxops._testing.case import FLOATS, Trial, case
from voxops._testing.families.coordinates import some_cells, tensor_on
from voxops._testing.sample import Calls, Scene, on_sparse, samples


@case("instance_norm", dtype=FLOATS)
def of_each_sample(t: Trial, dtype: torch.dtype) -> None:
    cells = some_cells(t, 2)
    x = tensor_on(t, cells, (3 + t.floats(len(cells), 4)).to(dtype), 2)
    want, samples = x.F.detach().cpu().double().clone(), x.C[:, 0].cpu()
    for sample in (0, 1, 3):
        variance, mean = torch.var_mean(want[samples == sample], 0, correction=0)
        want[samples == sample] = (want[samples == sample] - mean) / (variance + 1e-8).sqrt()
    t.close(voxops.instance_norm(x).F, want, dtype, 16)


@case("batch_norm", dtype=FLOATS[:3], rows=(2, 3001), channels=(3, 96), kept_as=("same", "float32"))
def matches_float64(t: Trial, dtype: torch.dtype, rows: int, channels: int, kept_as: str) -> None:
    layer = voxops.nn.BatchNorm1d(channels, 0.5, 0.25).to(
        dtype if kept_as == "same" else torch.float32
    )
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(t.floats(channels))
    exact = torch.nn.BatchNorm1d(channels, 0.5, 0.25).double()
    exact.load_state_dict(layer.state_dict())
    values, grad = (5 + t.floats(rows, channels)).to(dtype), t.floats(rows, channels, dtype=dtype)

    def step(module: torch.nn.Module, x: Tensor, grad: Tensor) -> list[Tensor]:
        y = module(x.requires_grad_())
        return [
            y.detach(),
            *torch.autograd.grad(y, [x, *module.parameters()], grad),
            *module.buffers(),
        ]

    *got, batches = step(layer.to(t.device), t.put(values), t.put(grad))
    want = step(exact, values.double(), grad.double())
    t.equal(batches, 1)
    for result, wanted, terms in zip(got, want, (8, 8, rows, rows, 1, 1), strict=False):
        t.close(result, wanted, result.dtype, 8 * terms)
    exact.load_state_dict(layer.state_dict())
    with torch.no_grad():
        t.close(layer.eval()(t.put(values)), exact.eval()(values.double()), dtype, 64)


# Sample arguments.


@samples(on_sparse(voxops.instance_norm))
def instance_norm(s: Scene) -> Calls:
    yield {**s.sparse(), "eps": 1e-5}


def batch_norm_layer(x: voxops.SparseTensor, eps: float, momentum: float) -> Any:
    return voxops.nn.BatchNorm(4, eps, momentum).to(x.device, x.dtype)(x)


@samples(on_sparse(batch_norm_layer), runs_torch_kernels=True)
def batch_norm(s: Scene) -> Calls:
    yield {**s.sparse(), "eps": 1e-5, "momentum": 0.1}
