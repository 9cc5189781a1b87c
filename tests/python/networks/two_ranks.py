"""Each of two ranks under torchrun compares its DDP step with one on the whole batch."""

import copy

import torch
import torch.distributed as dist
from torch import nn

import voxops.minkowski as ME
from voxops._tools.demo.unet import UNet


def check(rows_of_rank):
    torch.manual_seed(0)
    whole = UNet(4, 3, unit=2).double()
    synchronized = ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole))
    samples = torch.arange(2).repeat_interleave(torch.tensor(rows_of_rank))
    coords = torch.cat([samples[:, None], torch.randint(0, 40, (len(samples), 3))], 1)
    features = torch.randn(len(samples), 4, dtype=torch.float64)
    whole(ME.SparseTensor(features, coords)).square().sum().div(2).backward()

    mine = samples == dist.get_rank()
    replica = nn.parallel.DistributedDataParallel(synchronized)
    replica(ME.SparseTensor(features[mine], coords[mine])).square().sum().backward()
    torch.testing.assert_close(synchronized.state_dict(), whole.state_dict())
    gradients = [[p.grad for p in network.parameters()] for network in (synchronized, whole)]
    torch.testing.assert_close(*gradients)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    check([300, 100])
    check([300, 0])
    print(f"rank {dist.get_rank()} agrees", flush=True)
    dist.destroy_process_group()
