from torch import nn


class MinkowskiModuleBase(nn.Module):
    """The base of the layers that take sparse tensors. It adds nothing."""
