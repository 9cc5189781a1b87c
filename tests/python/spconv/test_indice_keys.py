"""Where an `indice_key` is seen, what may reuse it, and what is refused."""

import pytest
from grid_references import Keyed, checked
from grids import as_dict, layer_for, on_a_line, scene, with_weight

import voxops.spconv as spconv

SAME = "SubMConv", 3
DOWN = "SparseConv", 3, 2, 1
POOL = "SparseMaxPool", 3, 2, 1
BACK = "SparseInverseConv", 3


def through(x, arguments, key):
    return layer_for(x, *arguments, indice_key=key)(x)


def without_a_row(x):
    return spconv.SparseConvTensor(
        x.features[1:], x.indices[1:], x.spatial_shape, x.batch_size, indice_dict=x.indice_dict
    )


def on_a_wider_grid(x):
    x.spatial_shape = [side + 1 for side in x.spatial_shape]
    return x


def unchanged(x):
    return x


def test_keys_flow_only_forwards_and_outlast_an_inverse(device):
    x = scene(device)
    same = through(x, SAME, "same")
    down = through(same, DOWN, "down")
    back = through(through(down, SAME, None), BACK, "down")
    assert [list(y.indice_dict) for y in (x, same)] == [[], ["same"]]
    assert sorted(down.indice_dict) == sorted(back.indice_dict) == ["down", "same"]
    checked(layer_for(back, *SAME, indice_key="same"), back)


def test_branches_may_repeat_a_key(device):
    x = scene(device)
    layers = [layer_for(x, "SparseConv", 3, stride, 1, indice_key="down") for stride in (2, 3)]
    for layer, y in [(layer, layer(x)) for layer in layers]:
        checked(layer_for(y, *BACK, "down"), y, Keyed(layer, x))


def test_a_key_serves_two_inverses(device):
    x = scene(device)
    pool = layer_for(x, *POOL, indice_key="pool")
    y = pool(x)
    for _ in range(2):
        checked(layer_for(y, *BACK, "pool"), y, Keyed(pool, x))


def test_an_inverse_gives_the_bias_to_the_plane_that_was_lost(device):
    x = on_a_line({6: 5, 0: 1, 1: 2}, 7, device)
    down = with_weight(spconv.SparseConv1d(1, 1, 2, 2, indice_key="down"), [1, 1], device)
    back = with_weight(spconv.SparseInverseConv1d(1, 1, 2, "down"), [1, 1], device)
    y = back(down(x))
    assert (list(as_dict(y).items()), y.spatial_shape) == ([(6, 0), (0, 3), (1, 3)], [7])


MISUSES = {
    "another size": (SAME, unchanged, ("SubMConv", 5)),
    "another shape": (("SubMConv", (1, 3)), unchanged, ("SubMConv", (3, 1))),
    "another dilation": (SAME, unchanged, ("SubMConv", 3, 1, 0, 2)),
    "another extent": (SAME, on_a_wider_grid, SAME),
    "fewer rows": (SAME, without_a_row, SAME),
    "a submanifold layer on a strided layer's key": (DOWN, unchanged, SAME),
    "a strided layer on a submanifold key": (SAME, unchanged, DOWN),
    "a strided layer twice": (DOWN, unchanged, DOWN),
    "a transposed layer on a taken key": (DOWN, unchanged, ("SparseConvTranspose", 3, 2, 1)),
    "pooling twice": (POOL, unchanged, POOL),
    "the inverse of a submanifold layer": (SAME, unchanged, BACK),
    "an inverse of another size": (DOWN, unchanged, ("SparseInverseConv", 2)),
    "an inverse on another extent": (DOWN, on_a_wider_grid, BACK),
    "an inverse on fewer rows": (DOWN, without_a_row, BACK),
}


@pytest.mark.parametrize("name", MISUSES)
def test_a_misuse_names_the_key(name, device):
    first, change, second = MISUSES[name]
    y = change(through(scene(device), first, "stage2"))
    with pytest.raises(ValueError, match="stage2"):
        through(y, second, "stage2")


def test_an_inverse_names_the_key_that_it_lacks(device):
    with pytest.raises(ValueError, match="stage2"):
        through(through(scene(device), DOWN, "stage1"), BACK, "stage2")
