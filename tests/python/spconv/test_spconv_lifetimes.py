"""What the layers keep alive, and how often `dense()` asks the device for the bounds of a map."""

import weakref

import pytest
import torch
from grid_references import Keyed, checked
from grids import layer_for, scene
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import voxops

TABLE_MAKERS = {"voxops::_expand", "voxops::_search_neighbors", "voxops::_reverse_neighbors"}


class Watched(TorchDispatchMode):
    """Lists the operators that run, and follows the memory of the tables that they make."""

    def __init__(self):
        super().__init__()
        self.names, self._tables = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.names.append(func.name())
        if func.name() in TABLE_MAKERS:
            table = result[1] if isinstance(result, tuple) else result
            self._tables.append(weakref.ref(table.untyped_storage()))
        return result

    def living_tables(self):
        return [table() is not None for table in self._tables]


@pytest.mark.parametrize("key", [None, "down"])
def test_a_strided_layer_searches_nothing_and_keeps_its_table_only_for_a_key(key, device):
    x = scene(device)
    with torch.no_grad(), Watched() as watched:
        y = layer_for(x, "SparseConv", 3, 2, indice_key=key)(x)
    assert "voxops::_search_neighbors" not in watched.names
    assert watched.living_tables() == [key is not None]
    del y
    assert watched.living_tables() == [False]


def test_a_generative_layer_searches_nothing_either(device):
    x = scene(device)
    coarse = voxops.SparseTensor(x.features, x.indices * 2, tensor_stride=2)
    weight = x.features.new_ones(9, coarse.shape[1], 1)
    with torch.no_grad(), Watched() as watched:
        voxops.convolve_transpose(coarse, weight, 3, 2, expand_coordinates=True)
    assert TABLE_MAKERS & set(watched.names) == {"voxops::_expand"}


def test_an_inverse_frees_the_levels_that_it_leaves(device):
    x = scene(device)
    with torch.no_grad(), Watched() as watched:
        x = layer_for(x, "SubMConv", 3, indice_key="fine")(x)
        down = layer_for(x, "SparseConv", 2, 2, indice_key="down")
        y = down(x)
        y = layer_for(y, "SubMConv", 3, indice_key="coarse")(y)
        coarse = y.features, y.indices, y.spatial_shape, y.batch_size
        y = layer_for(y, "SparseInverseConv", 2, "down")(y)
    assert list(y.indice_dict) == ["fine", "down", "coarse"]
    assert watched.living_tables() == [True, False, False, False]
    again = type(y)(*coarse, indice_dict=y.indice_dict)
    checked(layer_for(again, "SubMConv", 3, indice_key="coarse"), again)
    checked(layer_for(again, "SparseInverseConv", 2, "down"), again, Keyed(down, x))


def test_dense_measures_a_map_once_and_a_clipped_one_never(device):
    x = scene(device)
    y, native = layer_for(x, "SparseConv", 3, 2)(x), voxops.SparseTensor(x.features, x.indices)
    for tensor, measurements in ((x, 1), (y, 0), (native, 1)):
        with Watched() as watched:
            tensor.dense()
            tensor.dense()
        assert watched.names.count("aten::aminmax") == measurements
        assert "aten::_local_scalar_dense" not in watched.names


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_dense_has_a_forward_derivative(device):
    x = scene(device)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.features, 2 * x.features.detach())
        grid = forward_ad.unpack_dual(x.replace_feature(dual).dense())
    assert grid.primal.equal(x.dense()) and grid.tangent.equal(2 * x.dense())
