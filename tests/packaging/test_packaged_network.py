"""A trained network, packaged by AOTInductor, segments a scan from Python and from C++."""

import sys

import numpy as np
import pytest
import torch

import voxops
from deployed import NETWORKS, Network, scene


@pytest.fixture(scope="module")
def segment_scan(root, run, build_project, against_the_wheel):
    build = build_project(root / "examples/cpp", against_the_wheel, target="segment_scan")
    assert "libpython" not in run("ldd", build / "segment_scan")
    return build / "segment_scan"


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def packaged(request, root, run, tmp_path_factory):
    """The folder of a package, and the eager network that it was made from."""
    device, folder = request.param, tmp_path_factory.mktemp("package")
    if device == "cuda" and not (voxops.backends()["cuda"].loaded and torch.cuda.is_available()):
        pytest.skip("no GPU is visible")
    examples = root / "examples"
    run(
        sys.executable,
        examples / "segmentation.py",
        "--steps=40",
        "--device=cpu",
        f"--out={folder}",
    )
    run(sys.executable, examples / "package.py", folder / "checkpoint.pt", f"--device={device}")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(examples)
        from package import Segmenter

    return folder, Segmenter(folder / "checkpoint.pt", 0.25).to(device).eval().requires_grad_(False)


def other_points(rows, network):
    generator = torch.Generator().manual_seed(rows)
    return (torch.rand(rows, 3, generator=generator) ** torch.tensor([1, 1, 8]) * 8).to(
        network.network.head.kernel.device
    )


def test_it_equals_eager_in_python(packaged):
    folder, network = packaged
    compiled = torch._inductor.aoti_load_package(folder / "unet.pt2")
    for rows in (0, 1, 2, 57, 3000):
        points = other_points(rows, network)
        torch.testing.assert_close(compiled(points), network(points))


def test_expansions_and_dense_grids_can_be_packaged(tmp_path):
    networks = [NETWORKS[name]() for name in ("spconv", "generative")]
    model = Network(lambda m, *scan: torch.cat([n(*scan)[0].flatten() for n in m]), *networks)
    package = torch._inductor.aoti_compile_and_package(
        voxops.export(model.eval(), [scene(40)]), package_path=str(tmp_path / "grid.pt2")
    )
    compiled = torch._inductor.aoti_load_package(package)
    for rows in (0, 1, 300):
        torch.testing.assert_close(compiled(*scene(rows)), model(*scene(rows)))


def test_it_segments_a_scan_with_no_python(packaged, segment_scan, run, tmp_path):
    folder, network = packaged
    points = other_points(3000, network)
    rows = np.pad(points.cpu().numpy(), ((1, 0), (0, 1)), constant_values=np.nan)
    rows.tofile(tmp_path / "scan.bin")
    run(segment_scan, folder / "unet.pt2", tmp_path / "scan.bin", 4, tmp_path / "labels")
    first, *labels = np.fromfile(tmp_path / "labels", np.int32).tolist()
    scores = network(points).cpu()
    assert first == -1 and len(set(labels)) > 1
    torch.testing.assert_close(scores[torch.arange(3000), labels], scores.amax(1))


def test_it_names_what_is_wrong(packaged, segment_scan, run, tmp_path):
    package, scan = (packaged[0] / name for name in ("unet.pt2", "street.bin"))
    assert "points of each class" in run(segment_scan, package, scan, 3, tmp_path / "labels")
    for arguments, message in (
        ((package, scan, 1021, tmp_path / "labels"), "no whole number of rows"),
        ((package, scan, "x", tmp_path / "labels"), "COLUMNS must be"),
        ((package, tmp_path / "absent", 3, tmp_path / "labels"), "No such file"),
        ((tmp_path / "absent", scan, 3, tmp_path / "labels"), "there is no package"),
        ((package, scan, 3, tmp_path / "absent/labels"), "cannot write"),
        ((), "usage"),
    ):
        assert message in run(segment_scan, *arguments, status=1)
