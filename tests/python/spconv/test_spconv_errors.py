"""Bad input gets an error that names the argument."""

import pytest
from grids import CHANNELS, layer_for, scene

import voxops.spconv as spconv
from voxops.spconv.functional import sparse_add

REFUSALS = TypeError, ValueError, RuntimeError


def changed(x, **attributes):
    y = x.shadow_copy()
    for name, value in attributes.items():
        setattr(y, name, value)
    return y


WRONG_ATTRIBUTES = {
    "features as a list": ("features", lambda x: x.features.tolist()),
    "flat features": ("features", lambda x: x.features[:, 0]),
    "too few features": ("features", lambda x: x.features[1:]),
    "floating indices": ("indices", lambda x: x.indices.float()),
    "flat indices": ("indices", lambda x: x.indices[:, 0]),
    "indices without samples": ("indices", lambda x: x.indices[:, 1:]),
    "indices as a list": ("indices", lambda x: x.indices.tolist()),
    "a shape of three axes": ("spatial_shape", lambda x: [7, 6, 5]),
    "a fractional shape": ("spatial_shape", lambda x: [7, 6.5]),
    "a negative shape": ("spatial_shape", lambda x: [7, -6]),
    "no samples": ("batch_size", lambda x: 0),
    "a fractional batch": ("batch_size", lambda x: 1.5),
}


@pytest.mark.parametrize("is_assigned", [False, True], ids=["given", "assigned"])
@pytest.mark.parametrize("case", WRONG_ATTRIBUTES)
def test_a_wrong_attribute_is_named_by_the_first_layer_at_the_latest(case, is_assigned, device):
    x, (name, wrong) = scene(device), WRONG_ATTRIBUTES[case]
    layer = layer_for(x, "SparseConv", 3, 2, 1)
    given = {key: getattr(x, key) for key in ("features", "indices", "spatial_shape", "batch_size")}
    change = {name: wrong(x)}
    with pytest.raises(REFUSALS, match=name):
        layer(changed(x, **change) if is_assigned else spconv.SparseConvTensor(**given | change))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("SparseConv2d", "in_channels", 0),
        ("SparseConv2d", "out_channels", 2.5),
        ("SparseConv2d", "kernel_size", 0),
        ("SparseConv2d", "kernel_size", (3, 3, 3)),
        ("SparseConv2d", "kernel_size", "3"),
        ("SparseConv2d", "kernel_size", 9),
        ("SparseConv2d", "stride", 0),
        ("SparseConv2d", "padding", -1),
        ("SparseConv2d", "dilation", 0),
        ("SparseConv2d", "groups", 3),
        ("SubMConv2d", "kernel_size", (3, 2)),
        ("SparseConvTranspose2d", "output_padding", -1),
        ("SparseConvTranspose2d", "padding", 9),
        ("SparseInverseConv2d", "indice_key", None),
        ("SparseMaxPool2d", "kernel_size", 0),
        ("SparseAvgPool2d", "stride", (1, 2, 3)),
    ],
    ids=str,
)
def test_a_wrong_argument_is_named_by_the_first_call_at_the_latest(kind, name, value, device):
    x = scene(device)
    widths = {} if "Pool" in kind else {"in_channels": CHANNELS, "out_channels": 4}
    with pytest.raises(REFUSALS, match=name):
        getattr(spconv, kind)(**widths | {"kernel_size": 3, name: value}).to(x.features)(x)


def narrower(x):
    return x.replace_feature(x.features[:, 1:])


WRONG_CALLS = {
    "a dense input": ("SparseConvTensor", lambda x: layer_for(x, "SubMConv", 3)(x.features)),
    "another width": ("channels", lambda x: layer_for(x, "SubMConv", 3)(narrower(x))),
    "another width at size 1": ("channels", lambda x: layer_for(x, "SubMConv", 1)(narrower(x))),
    "another dimension": ("spatial_shape", lambda x: spconv.SparseMaxPool3d(2)(x)),
    "another dtype": ("weight", lambda x: layer_for(x, "SubMConv", 3).float()(x)),
    "padding at size 1": ("padding", lambda x: layer_for(x, "SparseConv", 1, 1, 1)(x)),
    "an addend of another width": ("add_input", lambda x: layer_for(x, "SubMConv", 3)(x, x)),
    "an output beyond int32": (
        "spatial_shape",
        lambda x: layer_for(x, "SparseConvTranspose", 2, 2)(
            changed(x, spatial_shape=[2**30 + 9, 6])
        ),
    ),
    "a sum of grids": ("spatial_shape", lambda x: sparse_add(x, changed(x, spatial_shape=[8, 6]))),
    "a sum of batches": ("batch_size", lambda x: sparse_add(x, changed(x, batch_size=3))),
    "a sum of widths": ("channels", lambda x: sparse_add(x, narrower(x))),
    "a sum of nothing": ("one or more", lambda x: sparse_add()),
    "an empty table": ("input", lambda x: spconv.AddTable()([])),
    "a scalar addend": ("operand", lambda x: x + 1),
    "a grid without axes": ("x must", lambda x: type(x).from_dense(x.features)),
}


@pytest.mark.parametrize("case", WRONG_CALLS)
def test_a_wrong_call(case, device):
    message, call = WRONG_CALLS[case]
    with pytest.raises(REFUSALS, match=message):
        call(scene(device))


def test_features_and_indices_on_two_devices(accelerator):
    x = scene(accelerator)
    with pytest.raises(REFUSALS, match="device"):
        layer_for(x, "SubMConv", 3)(changed(x, indices=x.indices.cpu()))
