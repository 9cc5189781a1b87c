"""Show versions, the backends and their kernels, and which names the import hook serves."""

import argparse
import platform
from pathlib import Path

import torch

import voxops
from voxops._build_info import CUDA_TARGET, TORCH_VERSION
from voxops._hooks import startup_file
from voxops._hooks.finder import FINDER
from voxops._hooks.table import MINKOWSKI_FILES, SERVED, WRAPPERS
from voxops._runtime.native import extension
from voxops._tools.cli import add_load_argument, open_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print only the value for CMake's voxops_DIR"
    )
    parser.add_argument("--device", help="first load the backends for this device")
    add_load_argument(parser)


def _versions() -> list[str]:
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return [
        f"voxops {voxops.__version__}, built against torch {TORCH_VERSION}"
        + (f" and {CUDA_TARGET}" if CUDA_TARGET else ", without CUDA"),
        f"torch {torch.__version__}, Python {platform.python_version()}",
        f"CPU: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads",
        f"CUDA {torch.version.cuda or 'absent'}: {', '.join(gpus) or 'no GPU visible'}",
    ]


def _kernel_table(backends: list[voxops.Backend]) -> list[str]:
    has_default = extension.impl_has_default()
    width = max(map(len, has_default))

    def status(impl: str, backend: voxops.Backend) -> str:
        """Who serves `impl` on the backend's device; or the devices on which it stands in."""
        if not backend.loaded:
            return "-"
        if backend.any_device:
            return ",".join(device for device, filled in backend.slots if filled == impl) or "-"
        if impl in backend.impls:
            return "yes"
        devices = {device for device, _ in backend.slots} or {backend.name.removesuffix("_runtime")}
        for other in backends:
            if other.any_device and any((device, impl) in other.slots for device in devices):
                return other.name
        return "default" if has_default[impl] else "MISSING"

    rows = [("operator", [backend.name for backend in backends])]
    rows += [(impl, [status(impl, backend) for backend in backends]) for impl in has_default]
    column = max([len("default"), *(len(backend.name) for backend in backends)])
    return [
        "  ".join([first.ljust(width), *(cell.ljust(column) for cell in cells)]).rstrip()
        for first, cells in rows
    ]


def _hook_table() -> list[str]:
    """Where each name comes from once the hook is on. A package stands for its submodules."""

    def source(name: str, is_ours: bool) -> str:
        real = None if is_ours else FINDER.installed(name)
        return "voxops" if real is None else str(real.origin)

    sources = {
        name: source(name, FINDER.serves(name))
        for name in SERVED
        if name.rpartition(".")[0] not in SERVED and name not in MINKOWSKI_FILES
    }
    for name, wrappers in WRAPPERS.items():
        if wrappers.compiled not in SERVED:
            origin = source(name, not FINDER.uses_real(wrappers.compiled))
            sources |= {f"{name}.{function}": origin for function in wrappers.names}
    path, width = startup_file.location(), max(map(len, sources))
    state = (
        f"import hook: enabled by {path}"
        if path.exists()
        else "import hook: not enabled. After `python -m voxops enable` or voxops.install():"
    )
    return [state, *(f"{name.ljust(width)}  {sources[name]}" for name in sorted(sources))]


def run(arguments: argparse.Namespace) -> int:
    if arguments.cmake_dir:
        print(Path(extension.__file__).parent / "lib" / "cmake" / "voxops")
        return 0
    if arguments.device or arguments.load:
        open_device(arguments.device or "cpu", arguments.load)
    backends = list(voxops.backends().values())
    states = [
        f"{b.name}: loaded from {b.path}" if b.loaded else f"{b.name}: not loaded: {b.reason}"
        for b in backends
    ]
    parts = _versions(), states, _hook_table(), _kernel_table(backends)
    print("\n\n".join("\n".join(part) for part in parts))
    return 0
