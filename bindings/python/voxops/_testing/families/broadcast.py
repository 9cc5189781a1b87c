"""Cases and samples for broadcasting each sample's summary to its rows."""

import torch
from torch import Tensor

import voxops
from voxops._testing import sparse_references as ref
from voxops._testing.case import FLOATS, Trial, case
from voxops._testing.families.coordinates import some_cells, tensor_on
from voxops._testing.sample import Calls, Scene, on_sparse, samples


@case("broadcast", dtype=FLOATS, pruned=(False, True))
def each_row_gets_its_own_sample(t: Trial, dtype: torch.dtype, pruned: bool) -> None:
    cells = some_cells(t, 2)
    x = tensor_on(t, cells, t.floats(len(cells), 1), 2)
    origin = voxops.global_pool(x)
    x = voxops.prune(x, x.C[:, 0] != 1) if pruned else x
    rows = [[0, 1, 3].index(cell[0]) for cell in ref.cells_of(x.C)]
    t.multilinear(
        lambda summary: voxops.broadcast(x, origin.with_features(summary)).F,
        lambda summary: summary[rows],
        t.put(t.floats(3, 5, dtype=dtype)).requires_grad_(),
    )


# Sample arguments.


def summary_on_a_subset(x: voxops.SparseTensor, mask: Tensor) -> voxops.SparseTensor:
    return voxops.broadcast(voxops.prune(x, mask), voxops.global_pool(x))


@samples(on_sparse(summary_on_a_subset))
def broadcast(s: Scene) -> Calls:
    for last_sample in (1, 0):
        yield {**s.sparse(), "mask": s.coords()[:, 0] <= last_sample}
