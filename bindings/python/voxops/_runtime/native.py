"""Loads the compiled library, once it is known to suit the installed torch."""

import re

import torch

from voxops._build_info import TORCH_VERSION

if re.split(r"[^0-9.]", torch.__version__)[0].rstrip(".") != TORCH_VERSION:
    raise ImportError(
        f"voxops was built against torch {TORCH_VERSION}, but torch {torch.__version__} is "
        "installed. Rebuild it from its source directory with `pip install --no-build-isolation "
        f"--no-deps --force-reinstall .`, or run `pip install torch=={TORCH_VERSION}`."
    )

import voxops._C as extension

ops = torch.ops.voxops

__all__ = ["extension", "ops"]
