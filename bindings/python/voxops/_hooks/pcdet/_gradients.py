from collections.abc import Callable

import torch
from torch import Tensor


def add_gradient(gather: Callable[[Tensor], Tensor], grad_out: Tensor, grad: Tensor) -> None:
    """Add to `grad` the gradient of the features that `gather` reads.

    An extension's backward function is not given the features. A gather is linear in them, so any
    tensor of their shape leads to the same gradient.
    """
    features = grad.detach().requires_grad_()
    with torch.enable_grad():
        (gradient,) = torch.autograd.grad(gather(features), features, grad_out)
    grad.add_(gradient)
