"""The extensions of BEVFusion and DSVT, which OpenPCDet and mmdetection3d share."""

import pytest
import torch
from torch.testing import assert_close

from voxops._hooks.pcdet import bev_pool, ingroup_inds


@pytest.mark.parametrize("count", [0, 200])
@pytest.mark.parametrize("size_type", [int, torch.tensor])
def test_bev_pool(device, size_type, count):
    b, d, h, w = 2, 3, 4, 5
    cells = torch.stack([torch.randint(size, (count,)) for size in (h, w, d, b)], 1)
    distinct, lengths = cells.unique(dim=0, return_counts=True)
    cells, starts = distinct.repeat_interleave(lengths, 0), lengths.cumsum(0) - lengths
    runs = [tensor.int().to(device) for tensor in (cells, lengths, starts)]
    sizes = [size_type(size) for size in (b, d, h, w)]
    x, grad = torch.randn(count, 6), torch.randn(b, d, h, w, 6)

    expected, expected_grad = torch.zeros_like(grad), torch.zeros_like(x)
    for row, (row_h, row_w, row_d, row_b) in enumerate(cells.tolist()):
        expected[row_b, row_d, row_h, row_w] += x[row]
        expected_grad[row] = grad[row_b, row_d, row_h, row_w]
    assert_close(bev_pool.bev_pool_forward(x.to(device), *runs, *sizes).cpu(), expected)
    assert_close(bev_pool.bev_pool_backward(grad.to(device), *runs, *sizes).cpu(), expected_grad)


@pytest.mark.parametrize("count", [0, 60])
def test_members_of_a_group_are_numbered_in_order(device, count):
    groups = (torch.randint(7, (count,)) * 1000).tolist()
    out = torch.full((count,), -1, device=device)
    ingroup_inds.forward(torch.tensor(groups, dtype=torch.int64, device=device), out)
    assert out.tolist() == [groups[:row].count(group) for row, group in enumerate(groups)]
