"""`ingroup_inds_cuda`, which mmdetection3d's DSVT has too."""

from torch import Tensor

import voxops


def forward(groups: Tensor, out: Tensor) -> None:
    """Fill `out` [N] with each row's place among the rows that have its value of `groups` [N]."""
    out.copy_(voxops.rank_in_group(groups))
