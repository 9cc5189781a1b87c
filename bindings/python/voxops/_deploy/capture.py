from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from voxops._deploy.export import Example


def capture(model: nn.Module, examples: Sequence[Example]) -> Callable[..., Any]:
    """A frozen copy of `model` in eval mode, which runs any scene as one CUDA graph.

    The result takes the model's arguments, and returns new tensors. A call waits for the device
    once, to learn their sizes. A scene that does not fit is run again in a larger graph. On other
    devices the same steps run without a graph.

    Later changes to `model` do not reach the copy. Capture it again after loading other weights.

    Args:
        model: A module that takes and returns tensors, and builds its sparse tensors itself.
        examples: A list of tuples, each with the arguments of one typical call.

    Raises:
        NotImplementedError: If a step would give another result on padded rows, or needs the host.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    from voxops._capture.captured import Captured  # It would add SymPy to `import voxops`.

    return Captured(model, examples)
