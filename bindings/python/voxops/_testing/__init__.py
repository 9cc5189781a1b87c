"""One list of cases that every backend must pass, checked against independent references."""

from voxops._testing.case import CASES, Trial
from voxops._testing.families import (  # noqa: F401  (they fill CASES)
    convolution,
    coordinates,
    interpolation,
    masked,
    pool,
    quantize,
    scatter,
    voxelize,
)

__all__ = ["CASES", "Trial"]
