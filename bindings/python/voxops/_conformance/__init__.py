"""One list of cases that every backend must pass, checked against independent references."""

from voxops._conformance import (  # noqa: F401  (they fill CASES)
    convolution,
    coordinates,
    layers,
    masked,
    pool,
    quantize,
    scatter,
    voxelize,
)
from voxops._conformance.case import CASES, Trial

__all__ = ["CASES", "Trial"]
