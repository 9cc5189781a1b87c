"""The names of MinkowskiEngine: `import voxops.minkowski as ME`."""

from voxops.minkowski import utils

__all__ = ["utils"]
