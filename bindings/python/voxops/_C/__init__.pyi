# The extension is one module. Its stubs are split as its sources in bindings/ are.
# ruff: noqa: F403
from voxops._C._broadcast import *
from voxops._C._convolution import *
from voxops._C._coordinates import *
from voxops._C._interpolation import *
from voxops._C._masked import *
from voxops._C._normalization import *
from voxops._C._pool import *
from voxops._C._registry import *
from voxops._C._scatter import *
from voxops._C._voxelize import *
