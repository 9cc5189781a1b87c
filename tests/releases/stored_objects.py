"""An instance of each public class, for a release to pickle."""

import torch

import voxops
import voxops.minkowski as ME
from voxops import mmcv, nn, spconv
from voxops.minkowski.modules import resnet_block, senet_block

GRID = 0.5, (-2, -2, -2, 2, 2, 2)


def minkowski_layers(x):
    """Those that take one sparse tensor of 4 channels."""
    settings = {
        ME.MinkowskiThreshold: (0.1, 2.0),
        ME.MinkowskiSoftmin: (1,),
        ME.MinkowskiSoftmax: (1,),
        ME.MinkowskiLogSoftmax: (1,),
    }
    activations = [
        kind(*settings.get(kind, ())) for kind in ME.MinkowskiNonlinearityBase.__subclasses__()
    ]
    convolutions = (
        ME.MinkowskiConvolution,
        ME.MinkowskiConvolutionTranspose,
        ME.MinkowskiGenerativeConvolutionTranspose,
    )
    windowed = (
        ME.MinkowskiSumPooling,
        ME.MinkowskiAvgPooling,
        ME.MinkowskiMaxPooling,
        ME.MinkowskiPoolingTranspose,
    )
    norms = (
        ME.MinkowskiBatchNorm,
        ME.MinkowskiSyncBatchNorm,
        ME.MinkowskiInstanceNorm,
        ME.MinkowskiStableInstanceNorm,
    )
    stacks = ME.MinkowskiStackCat, ME.MinkowskiStackSum, ME.MinkowskiStackMean, ME.MinkowskiStackVar
    return [
        *activations,
        *(kind(4, 3, 3, bias=True, dimension=x.D) for kind in convolutions),
        *(kind(3, dimension=x.D) for kind in windowed),
        *(kind(4) for kind in norms),
        *(kind(ME.MinkowskiReLU(), ME.MinkowskiLinear(4, 4)) for kind in stacks),
        *(kind() for kind in ME.MinkowskiGlobalPooling.__subclasses__()),
        ME.MinkowskiGlobalPooling(),
        ME.MinkowskiChannelwiseConvolution(4, 3, dimension=x.D),
        ME.MinkowskiDepthwiseConvolution(4, 3, dimension=x.D),
        ME.MinkowskiSinusoidal(4, 2),
        ME.MinkowskiToFeature(),
        ME.MinkowskiToDenseTensor(),
        resnet_block.BasicBlock(4, 4, dimension=x.D),
        resnet_block.Bottleneck(4, 1, dimension=x.D),
        senet_block.SELayer(4, 2, D=x.D),
        senet_block.SEBasicBlock(4, 4, reduction=2, D=x.D),
        senet_block.SEBottleneck(4, 1, D=x.D, reduction=2),
    ]


def native_layers():
    """Those that take one sparse tensor of 4 channels."""
    block = torch.nn.Sequential(nn.Convolution(4, 4, 3), nn.BatchNorm(4), nn.ReLU())
    return [
        nn.Convolution(4, 6, voxops.KernelRegion.cross(3), 2, groups=2, bias=True),
        nn.ConvolutionTranspose(4, 2, 2, expand_coordinates=True),
        nn.ChannelwiseConvolution(4, 3),
        nn.Pooling(2, 2, "max"),
        nn.PoolingTranspose(3),
        nn.GlobalPooling("sum"),
        nn.InstanceNorm(4),
        nn.SyncBatchNorm(4),
        nn.Linear(4, 2),
        nn.Pointwise(torch.nn.Tanh()),
        nn.fuse_for_inference(block),
        block,
    ]


def grid_calls(points, cells):
    """spconv's and mmcv's layers. An inverse reads the pairs that its input has stored."""
    listed = [(spconv.utils.PointToVoxel([1] * 3, [-2] * 3 + [2] * 3, 4, 9, 2), (points,))]
    for front in (spconv, mmcv):
        x = front.SparseConvTensor(points, cells, [4, 4, 4], 2)
        down = front.SparseConv3d(4, 4, 2, 2, indice_key="down").requires_grad_(False)
        layers = (
            front.SubMConv3d(4, 4, 3, indice_key="level"),
            front.SparseMaxPool3d(2),
            front.SparseConvTranspose3d(4, 2, 3, 2),
        )
        listed += [
            (front.SparseSequential(*layers), (x,)),
            (front.SparseInverseConv3d(4, 2, 2, "down"), (down(x),)),
        ]
    x = spconv.SparseConvTensor(points, cells, [4, 4, 4], 2)
    branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    others = (
        spconv.SparseSequential(branches, spconv.AddTable()),
        spconv.SparseSequential(branches, spconv.JoinTable()),
        spconv.SparseSequential(
            spconv.SparseBatchNorm(4), spconv.SparseIdentity(), spconv.ToDense()
        ),
        spconv.SparseAvgPool3d(2),
        spconv.SparseGlobalAvgPool(),
        spconv.SparseGlobalMaxPool(),
    )
    return listed + [(layer, (x,)) for layer in others]


def geometry_calls(points):
    """mmcv's layers for points and boxes."""
    xyz, boxes = points[None, :, :3], torch.tensor([[[0.0, 0, 0, 3, 2, 2, 0.5]]])
    planes = points.T[None]
    return [
        (mmcv.PointsSampler([4, 3], ["D-FPS", "F-FPS"], [12, -1]), (xyz, planes)),
        (mmcv.QueryAndGroup(1.5, 4), (xyz, xyz[:, :5], planes)),
        (mmcv.GroupAll(), (xyz, None, planes)),
        (mmcv.RoIAwarePool3d(2), (boxes[0], xyz[0], points)),
        (mmcv.RoIPointPool3d(6), (xyz, points[None], boxes)),
    ]


def calls():
    """Pairs of something callable and its arguments."""
    points = torch.randn(24, 4)
    cells = torch.cat([torch.arange(24)[:, None] // 12, torch.randint(4, (24, 3))], 1).int()
    x = voxops.SparseTensor(points, cells)
    field = voxops.TensorField(points, cells + torch.tensor([0, 0.25, 0.5, 0.75]))
    summary, grouping = voxops.global_pool(x), voxops.group_points(cells)
    image, mask = points.view(1, 4, 4, 6), points.view(4, 4, 6)[:1]
    broadcasts = (
        ME.MinkowskiBroadcast,
        ME.MinkowskiBroadcastAddition,
        ME.MinkowskiBroadcastMultiplication,
        ME.MinkowskiBroadcastConcatenation,
    )
    return [
        *((layer, (x,)) for layer in [*minkowski_layers(x), *native_layers()]),
        *((kind(), (x, summary)) for kind in broadcasts),
        *(
            (kind(4, 2, 3, padding=1), (image, mask))
            for kind in (nn.MaskedConv2d, mmcv.MaskedConv2d)
        ),
        *grid_calls(points, cells),
        *geometry_calls(points),
        (voxops.compile(nn.BatchNorm1d(4)), (points,)),
        (ME.MinkowskiPruning(), (x, x.F[:, 0] > 0)),
        (ME.MinkowskiUnion(), (x, x)),
        (ME.MinkowskiInterpolation(), (x, field.C)),
        (ME.MinkowskiToSparseTensor(), (field,)),
        (ME.utils.SparseCollation(), ([(cells[:, 1:], points, cells[:, 0])],)),
        (nn.BatchNorm1d(4), (points,)),
        (nn.Quantization(0.5, reduce="mean"), (points, points)),
        (nn.DynamicVoxelization(*GRID), (points,)),
        (nn.Voxelization(*GRID, 2), (points,)),
        (nn.DynamicScatter("max"), (points, grouping)),
        (mmcv.Voxelization(*GRID, 2), (points,)),
        (mmcv.DynamicScatter(*GRID, True), (points, cells)),
        (voxops.unique_rows, (cells,)),
        (voxops.Grouping.to, (grouping, "cpu")),
        (ME.MinkowskiFunctional.relu, (x,)),
        (field.splat, ()),
        (x.slice, (x,)),
    ]


def stored_objects():
    """Each call with its result, and the values that cannot be called."""
    torch.manual_seed(0)
    stored = []
    for function, arguments in calls():
        if isinstance(function, torch.nn.Module):
            function.eval().requires_grad_(False)
        stored.append((function, arguments, function(*arguments)))
    enumerations = [
        member
        for kind in map(vars(ME).get, ME.__all__)
        for member in getattr(kind, "__members__", {}).values()
    ]
    backend = voxops.Backend("acme", "loaded", "", "acme.so", ("unique_rows_impl",))
    return {"calls": stored, "values": [*enumerations, backend, ME.CoordinateMapKey(4)]}
