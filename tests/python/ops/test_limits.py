"""Each documented limit: what lies inside it works, and what lies past it is refused at once."""

import torch

import voxops
from workloads import line, run_python, sparse

PAST_THE_LIMITS = """
import resource, time, torch, voxops
from voxops import KernelRegion, SparseTensor

def huge(*shape, dtype=torch.float32):
    return torch.zeros((), dtype=dtype).expand(shape)

def row_of(count, dimension=3):
    coords = torch.zeros(count, 1 + dimension, dtype=torch.int32)
    coords[:, 1] = torch.arange(count)
    return SparseTensor(torch.ones(count, 1), coords)

x, far = row_of(20_000), SparseTensor(torch.ones(1, 1), torch.tensor([[2**30, 2**31 - 1]]))
calls = {
    "at most 1073741824 rows": lambda: voxops.unique_rows(huge(2**30 + 1, 3, dtype=torch.int32)),
    "at most 64 columns": lambda: voxops.quantize(huge(10**7, 65)),
    "lower max_points": lambda: voxops.hard_voxelize(x.C.float(), 1, [0, 0, 0, 9, 9, 9], 2**30),
    "1 to 15 spatial dimensions": lambda: row_of(1, 16),
    "at most 131072 offsets": lambda: voxops.pool(x, 1001),
    "must be at most 2147483648": lambda: voxops.pool(x, 49),
    "must be at most 1073741824": lambda: x.coordinate_manager.expand(x.coordinate_key, 41),
    "at most 1048576 channels": lambda: voxops.convolve(x, huge(1, 2**20 + 1), 1),
    "points must have at most": lambda: row_of(1, 15).features_at_coordinates(huge(10**5, 16)),
    "at most 1073741824 pixels": lambda: voxops.masked_conv2d(
        huge(1, 1, 2**15, 2**16), huge(1, 2**15, 2**16), huge(1, 1, 1, 1)
    ),
    "overflow int32": lambda: far.coordinate_manager.expand(far.coordinate_key, 3),
    "below 4194304": lambda: far.decomposed_features,
}
many, xyz, box = huge(2**30 + 1, 3), torch.zeros(2**11, 3), torch.ones(2**11, 7)
calls |= {
    "boxes must have at most 1048576": lambda: voxops.nms(huge(2**21, 7), huge(2**21), 0.5),
    "max_count must be at most": lambda: voxops.nms_padded(box, box[:, 0], 0, max_count=2**31),
    "points_in_boxes: points must have at most": lambda: voxops.points_in_boxes(many, box),
    "grid must give at most": lambda: voxops.roi_aware_pool(xyz, xyz, box, 2**7),
    "num_points must be from 1 to": lambda: voxops.roi_point_pool(xyz, xyz, box, 2**20),
    "farthest_points: points must have at most": lambda: voxops.farthest_points(many, 1),
    "k must be from 1 to": lambda: voxops.nearest_neighbors(xyz, xyz, 2**20),
    "1 to 1048576": lambda: voxops.ball_query(huge(9, 2**20 + 1), huge(9, 2**20 + 1), 1.0, 1),
    "rows must have at most": lambda: voxops.gather(xyz, huge(2**30 + 1, dtype=torch.int32)),
    "at most 1073741824 groups": lambda: voxops.reduce_by_index(xyz, xyz[:, 0].int(), 2**30 + 1),
    "shape must": lambda: voxops.bev_pool(xyz, xyz.int(), (2, 2**15, 2**15)),
}
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 29),) * 2)
for text, call in calls.items():
    start = time.process_time()
    try:
        print(text, "was accepted:", call())
    except (RuntimeError, ValueError) as error:
        print("ok" if text in str(error) and time.process_time() - start < 2 else (text, error))
"""


def test_past_a_limit_comes_a_quick_refusal_within_512_mib():
    assert run_python(PAST_THE_LIMITS, OMP_NUM_THREADS="1").splitlines() == ["ok"] * 23


def test_the_largest_kernel(device):
    weight = torch.arange(2.0**17, device=device).view(-1, 1, 1).requires_grad_()
    y = voxops.convolve(sparse({0: 1, 2**17 - 1: 2}, device), weight, 2**17)
    assert line(y) == {0: 2 * (2**17 - 1), 2**17 - 1: 0}
    (grad,) = torch.autograd.grad(y.F.sum(), weight)
    assert (grad.sum().item(), grad[0].item(), grad[-1].item()) == (5, 3, 2)


def test_the_most_dimensions(device):
    coords = torch.eye(16, dtype=torch.int32, device=device)
    coords[0, 0] = 0
    x = voxops.SparseTensor(torch.ones(16, 1, device=device), coords)
    y = voxops.convolve(x, torch.ones(31, 1, 1, device=device), voxops.KernelRegion.cross(3))
    assert y.F[:, 0].tolist() == [16] + [2] * 15


def test_a_generative_kernel_of_125_offsets_and_1025_channels(device):
    coords = torch.tensor([[0, 0, 0, 0], [0, 4, 0, 0]], device=device)
    x = voxops.SparseTensor(torch.ones(2, 1025, device=device), coords, tensor_stride=2)
    y = voxops.convolve_transpose(x, torch.ones(125, 1025, 1, device=device), 5, 2)
    assert (len(y), y.F.sum().item(), y.F.max().item()) == (225, 250 * 1025, 2050)
