import pytest
import torch
from hypothesis import HealthCheck, settings

import voxops

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def require_cuda():
    backend = voxops.backends().get("cuda")
    if backend is None or not backend.loaded:
        pytest.skip("the CUDA backend is not built")
    if not torch.cuda.is_available():
        pytest.skip("no GPU is visible")


def pytest_addoption(parser):
    parser.addoption("--device", action="append", help="instead of cpu and cuda; sim is one")
    parser.addoption("--portable", action="store_true", help="run them on the portable backend")


def pytest_configure(config):
    for device in config.getoption("--device") or []:
        if config.getoption("--portable"):
            voxops.load_backend("portable", device=device)
        elif device == "sim":
            voxops.load_backend("sim")


def pytest_generate_tests(metafunc):
    devices = metafunc.config.getoption("--device") or ["cpu", "cuda"]
    if "accelerator" in metafunc.fixturenames:
        devices = [device for device in devices if device != "cpu"]
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", devices, indirect=True)


@pytest.fixture
def device(request):
    if request.param == "cuda" and not request.config.getoption("--portable"):
        require_cuda()
    return request.param


@pytest.fixture
def accelerator(device):
    """Each device but the CPU."""
    return device


@pytest.fixture
def cuda():
    require_cuda()
    return "cuda"


@pytest.fixture(autouse=True)
def _seed_and_restore_threads():
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
