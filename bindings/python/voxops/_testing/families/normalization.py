"""Cases and samples for instance norm and batch norm."""

from typing import Any

import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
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


def sample_rows(s: Scene) -> dict[str, Tensor]:
    index = s.coords()[:, 0].contiguous()
    order, offsets = ops._group_by_index.default(index, 2)
    return {"index": index, "order": order, "offsets": offsets}


@samples(ops._instance_norm.default)
def _instance_norm(s: Scene) -> Calls:
    parameters = {"weight": s.leaf(4), "bias": s.leaf(4), "eps": 1e-5}
    yield {"features": s.leaf(s.rows, 4), **sample_rows(s), **parameters}


@samples(ops._instance_norm_backward.default)
def _instance_norm_backward(s: Scene) -> Calls:
    rows = {"grad": s.values(s.rows, 4), "features": s.values(s.rows, 4), **sample_rows(s)}
    yield {
        **rows,
        "weight": s.values(4),
        "mean": s.values(2, 4),
        "inverse_deviation": s.values(2, 4),
    }


def batch_norm_layer(x: voxops.SparseTensor, eps: float, momentum: float) -> Any:
    return voxops.nn.BatchNorm(4, eps, momentum).to(x.device, x.dtype)(x)


@samples(on_sparse(batch_norm_layer), runs_torch_kernels=True)
def batch_norm(s: Scene) -> Calls:
    yield {**s.sparse(), "eps": 1e-5, "momentum": 0.1}


NORM_DTYPES = FLOATS[:3]


def norm_operands(s: Scene) -> dict[str, Any]:
    parameters = {"features": s.leaf(s.rows, 4), "weight": s.leaf(4), "bias": s.leaf(4)}
    return {**parameters, "running_mean": s.values(4), "running_var": s.values(4).abs() + 1}


@samples(
    ops._batch_norm.default,
    filled=("running_mean", "running_var", "batches"),
    dtypes=NORM_DTYPES,
    runs_torch_kernels=True,
)
def _batch_norm(s: Scene) -> Calls:
    for ending in ({}, {"relu": True}, {"residual": s.leaf(s.rows, 4), "relu": True}):
        steps = {"batches": s.put(torch.tensor(3)), "momentum": 0.1}
        yield {**norm_operands(s), **steps, "eps": 1e-5, **ending}


@samples(ops._batch_norm_backward.default, dtypes=NORM_DTYPES, runs_torch_kernels=True)
def _batch_norm_backward(s: Scene) -> Calls:
    rows = {"grad": s.values(s.rows, 4), "features": s.values(s.rows, 4), "weight": s.values(4)}
    yield {**rows, "mean": s.values(4).float(), "inverse_deviation": s.values(4).float().abs()}


@samples(ops._batch_norm_relu_backward.default, dtypes=NORM_DTYPES, runs_torch_kernels=True)
def _batch_norm_relu_backward(s: Scene) -> Calls:
    for arguments in _batch_norm_backward(s):
        yield {
            **arguments,
            "bias": s.values(4),
            "output": s.values(s.rows, 4),
            "with_residual": True,
        }


@samples(ops._batch_norm_inference.default, dtypes=NORM_DTYPES, runs_torch_kernels=True)
def _batch_norm_inference(s: Scene) -> Calls:
    yield {**norm_operands(s), "eps": 1e-5}
