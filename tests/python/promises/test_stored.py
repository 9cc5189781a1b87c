"""What any release could pickle opens whole, and computes what it did then."""

import copy
import gzip
import io
import pickle
from pathlib import Path

import pytest
import torch

import interface
import voxops
import voxops.minkowski as ME
from workloads import line, run_python

each_release = pytest.mark.parametrize("release", interface.RELEASES, ids=lambda path: path.name)
FORMAT_1 = interface.RELEASES[0]


@each_release
def test_a_new_process_finds_every_pickled_name(release):
    code = """
import io, pickle, sys
lines = open(sys.argv[1]).read().splitlines()
for line in lines:
    module, name = line.split()
    request = b"".join(b"V%s\\n" % part.encode() for part in (module, name)) + pickle.STACK_GLOBAL
    found = pickle.loads(pickle.PROTO + bytes([4]) + request + pickle.STOP)
    assert found.__name__ == name.rpartition(".")[2], line
print(len(lines))
"""
    assert int(run_python(code, release / "pickled_names.txt")) > 300


def tensors_of(result):
    if isinstance(result, (voxops.SparseTensor, voxops.TensorField)):
        return [result.C, result.F]
    if hasattr(result, "spatial_shape"):
        return [result.indices, result.features]
    if isinstance(result, voxops.Grouping):
        return [result.coords, result.point_to_voxel, result.order, result.offsets]
    return [tensors_of(part) for part in result] if isinstance(result, tuple) else result


@each_release
def test_each_stored_object_computes_its_stored_result(release):
    stored = torch.load(release / "objects.pt", weights_only=False)
    for function, arguments, want in stored["calls"]:
        again = pickle.loads(pickle.dumps(function))
        if isinstance(again, torch.nn.Module):
            again.load_state_dict(function.state_dict())
        for got in function(*arguments), again(*copy.deepcopy(arguments)):
            assert type(got) is type(want)
            torch.testing.assert_close(tensors_of(got), tensors_of(want), msg=repr(function))
    *enumerations, backend, unset_key = stored["values"]
    assert ME.RegionType.CUSTOM in enumerations
    assert backend == voxops.Backend("acme", "loaded", "", "acme.so", ("unique_rows_impl",))
    assert unset_key == ME.CoordinateMapKey(4)


def test_tensors_of_format_1_keep_their_history():
    stored = torch.load(FORMAT_1 / "format1.pt", weights_only=False)
    fine, coarse = stored["tensors"]
    assert line(fine + voxops.pool_transpose(coarse, 2, 2)) == {5: 2, 0: 8, 1: 10}
    assert coarse.slice(stored["field"]).F.tolist() == [[6]]
    assert line(stored["pooling"](fine)) == {0: 9}
    assert stored["grouping"].point_to_voxel.tolist() == [1, 0, 1]
    assert [len(layer(torch.zeros(2, 3))[0]) for layer in stored["voxelizers"]] == [1, 3, 1, 1]
    assert [layer(fine.F, fine.C)[0].shape for layer in stored["scatters"]] == [(3, 1)] * 2


def test_networks_of_format_1():
    stored = torch.load(FORMAT_1 / "layers1.pt", weights_only=False)
    for name in ("network", "fused"):
        torch.testing.assert_close(stored[name](stored["input"]).F, stored["output"])
    assert stored["masked"](torch.ones(1, 1, 1, 2), torch.eye(2)[None, :1]).tolist() == [[[[3, 0]]]]


def test_weights_only_still_knows_the_paths_of_format_1():
    refused = torch.serialization.get_unsafe_globals_in_checkpoint(FORMAT_1 / "format1.pt")
    assert [name for name in refused if name.startswith("voxops.") and "._" not in name] == []


each_with_programs = pytest.mark.parametrize(
    "folder",
    [path.parent for path in sorted(Path(interface.__file__).parent.rglob("programs.pt.gz"))],
    ids=lambda path: path.name,
)


@each_with_programs
def test_each_stored_program_computes_its_stored_result(folder):
    with gzip.open(folder / "programs.pt.gz") as file:
        programs = torch.load(io.BytesIO(file.read()), weights_only=False)
    assert programs.keys() >= {"inference", "training"}
    for stored in programs.values():
        program = torch.export.load(io.BytesIO(stored["program"])).module()
        with torch.no_grad():
            torch.testing.assert_close(program(*stored["arguments"]), stored["result"])


@each_with_programs
def test_the_operators_that_a_program_may_name(folder):
    for old in map(
        torch._C.parse_schema, (folder / "private_schemas.txt").read_text().splitlines()
    ):
        new = torch._C._get_schema(old.name, old.overload_name)
        assert new.is_backward_compatible_with(old), f"{old} became {new}"
