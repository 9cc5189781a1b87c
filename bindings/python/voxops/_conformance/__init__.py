"""One list of cases that every backend must pass, checked against independent references."""

from voxops._conformance import convolution, coordinates, masked, pool, quantize, scatter, voxelize  # noqa: F401  (they fill CASES)
from voxops._conformance.case import CASES, Trial

__all__ = ["CASES", "Trial"]
