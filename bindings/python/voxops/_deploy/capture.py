from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from voxops._deploy.export import Example


def capture(model: nn.Module, examples: Sequence[Example]) -> Callable[..., Any]:
    """Make a frozen copy of a model in eval mode, which runs any scene as one CUDA graph.

    A scene that does not fit the graph's buffers is run again in a larger graph. On other devices
    the same steps run without a graph. Later changes to the model do not reach the copy, so capture
    it again after loading other weights.

    Args:
        model: A module that takes and returns plain tensors, and builds its sparse tensors itself.
        examples: A list of tuples, each with the arguments of one typical call. Their tensors lie
            on one device, and have the shapes that the model takes.

    Returns:
        A function that takes the model's arguments, with any number of rows, and returns its
        results as new tensors without gradients.

    Raises:
        NotImplementedError: A step would give another result on padded rows, or needs the host.

    Waits for the device:
        Capturing does. A call of the result waits once, to learn the sizes of its results.

    Examples:
        >>> class Cells(torch.nn.Module):
        ...     def forward(self, points):
        ...         return voxops.dynamic_voxelize(points, 1.0, [0, 0, 0, 4, 4, 2])
        >>> captured = voxops.capture(Cells(), [(torch.rand(100, 3),)])
        >>> captured(torch.rand(70, 3)).shape
        torch.Size([70, 3])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    from voxops._capture.captured import Captured  # It would add SymPy to `import voxops`.

    return Captured(model, examples)
