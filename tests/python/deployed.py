"""Small networks that take features and coordinates, one for each kind of layer."""

import torch
from torch import nn

import voxops
import voxops.minkowski as ME
from voxops import nn as vnn
from voxops import spconv
from voxops.minkowski.modules.senet_block import SEBasicBlock

CHANNELS = 4


def scene(rows, device="cpu", seed=0):
    """Two samples on a 12 x 12 grid. Some rows repeat."""
    generator = torch.Generator().manual_seed(seed + rows)
    coords = torch.randint(12, (rows, 3), generator=generator) // torch.tensor([6, 1, 1])
    return torch.randn(rows, CHANNELS, generator=generator).to(device), coords.int().to(device)


class Network(nn.Module):
    """Calls `body(layers, features, coords)`, and returns a sparse result as two tensors."""

    def __init__(self, body, *layers):
        super().__init__()
        self.body, self.layers = body, nn.ModuleList(layers)
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm1d) and norm.track_running_stats:
                nn.init.uniform_(norm.running_mean, -1, 1)
                nn.init.uniform_(norm.running_var, 0.5, 1.5)

    def forward(self, features, coords):
        y = self.body(self.layers, features, coords)
        return (y.F, y.C) if hasattr(y, "F") else (y,)


def in_turn(layers, features, coords):
    x = voxops.SparseTensor(features, coords)
    for layer in layers:
        x = layer(x)
    return x


def chain(*layers):
    return Network(in_turn, *layers)


def on_sparse(body, *layers):
    return Network(
        lambda m, features, coords: body(m, voxops.SparseTensor(features, coords)), *layers
    )


def conv(kernel, stride=1, kind=vnn.Convolution, **options):
    return kind(CHANNELS, CHANNELS, kernel, stride, dimension=2, **options)


def up(kernel, **options):
    return conv(kernel, 2, vnn.ConvolutionTranspose, **options)


def pruned(x):
    return voxops.prune(x, x.F[:, 0] > 0)


def pruned_alike(m, x):
    mask = x.F[:, 0] > 0
    return voxops.cat(voxops.prune(x, mask), voxops.prune(m[0](x), mask))


def sum_and_product(m, x):
    other = m[0](pruned(x))
    return voxops.cat(x + other, x * other)


def through_a_field(m, features, coords):
    field = voxops.TensorField(features, coords * torch.tensor([1, 0.7, 0.7], device=coords.device))
    y = m[0](field.sparse())
    return voxops.cat(y.slice(field), y.interpolate(field), field.splat().interpolate(field))


def from_points(m, features, coords):
    cells = voxops.quantize(
        [features[:, :2], features[:, 2:]], 0.5, features=[features] * 2, reduce="mean"
    )
    return m[0](voxops.SparseTensor(cells.features, cells.coords)).F[cells.inverse]


def averaged(m, features, coords):
    mode = voxops.QuantizationMode.UNWEIGHTED_AVERAGE
    x = voxops.SparseTensor(features, coords.long(), quantization_mode=mode)
    return m[0](x).cat_slice(x)


def on_a_grid(*layers):
    def body(m, features, coords):
        return m[0](spconv.SparseConvTensor(features, coords, [12, 12], 2))

    return Network(body, spconv.SparseSequential(*layers))


NETWORKS = {
    "convolution": lambda: chain(conv(3, bias=True), conv(1), conv(3, groups=2)),
    "strided and transposed": lambda: chain(conv(2, 2), conv(3, 2), up(3), up(2)),
    "generative": lambda: chain(
        conv(3, 2, expand_coordinates=True), up(2, expand_coordinates=True)
    ),
    "a target": lambda: on_sparse(lambda m, x: m[0](x, x.C + 1), conv(3)),
    "channelwise": lambda: chain(vnn.ChannelwiseConvolution(CHANNELS, 3, dimension=2)),
    "pooling": lambda: chain(
        vnn.Pooling(2, 2, "max"),
        vnn.Pooling(3, 2),
        vnn.PoolingTranspose(3, 2),
        vnn.PoolingTranspose(2, 2),
    ),
    "global pooling": lambda: on_sparse(
        lambda m, x: voxops.cat(voxops.global_pool(x, "max"), voxops.global_pool(m[0](x))),
        conv(2, 2),
    ),
    "broadcast": lambda: on_sparse(lambda m, x: voxops.broadcast(pruned(x), voxops.global_pool(x))),
    "norms": lambda: chain(
        vnn.InstanceNorm(CHANNELS, 1e-3),
        vnn.BatchNorm(CHANNELS),
        vnn.BatchNorm(CHANNELS, affine=False),
        vnn.SyncBatchNorm(CHANNELS),
    ),
    "a block": lambda: chain(
        SEBasicBlock(4, 4, reduction=2, D=2), ME.MinkowskiGELU(), vnn.Linear(4, 2)
    ),
    "fused": lambda: chain(
        vnn.fuse_for_inference(ME.modules.resnet_block.BasicBlock(4, 4, dimension=2))
    ),
    "pruning": lambda: on_sparse(lambda m, x: m[1](pruned(m[0](x))), conv(2, 2), up(2)),
    "equal prunings": lambda: on_sparse(pruned_alike, conv(3)),
    "union": lambda: on_sparse(lambda m, x: voxops.union(pruned(x), m[0](x)), conv(2, 2)),
    "equal unions": lambda: on_sparse(sum_and_product, conv(3)),
    "fields": lambda: Network(through_a_field, conv(2, 2)),
    "a field's summary": lambda: Network(
        lambda m, f, c: voxops.global_pool(voxops.TensorField(f, c))
    ),
    "points": lambda: Network(from_points, conv(3)),
    "repeats": lambda: Network(averaged, conv(3)),
    "dense": lambda: on_sparse(lambda m, x: m[0](x).dense(torch.Size([2, 4, 6, 6]))[0], conv(2, 2)),
    "spconv": lambda: on_a_grid(
        spconv.SubMConv2d(4, 4, 3),
        spconv.SparseConv2d(4, 4, 3, 2, 1, indice_key="down"),
        nn.BatchNorm1d(4),
        spconv.SparseInverseConv2d(4, 4, 3, "down"),
        spconv.SparseAvgPool2d(2),
        spconv.SparseConvTranspose2d(4, 4, 3, 3),
        spconv.ToDense(),
    ),
}


def small_unet():
    def body(m, x):
        skip = m[0](x)
        return m[2](voxops.cat(m[1](skip), skip)).F

    def stage(*layers):
        return [part for layer in layers for part in (layer, vnn.BatchNorm(CHANNELS), vnn.ReLU())]

    return on_sparse(
        body,
        nn.Sequential(*stage(conv(3, bias=True))),
        nn.Sequential(*stage(conv(2, 2), conv(3), up(2))),
        vnn.Linear(2 * CHANNELS, 3),
    )
