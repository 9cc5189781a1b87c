"""The check of a batch of clouds, under the names that mmcv gives its arguments."""

from torch import Tensor

from voxops._runtime.arguments import check_floating


def check_clouds(name: str, clouds: Tensor, columns: tuple[int, ...] | None = (3,)) -> None:
    """Raise unless `clouds` is a floating [B, N, C], with C among `columns` if given."""
    check_floating(name, clouds)
    if clouds.dim() != 3 or (columns is not None and clouds.shape[2] not in columns):
        width = "C" if columns is None else " or ".join(map(str, columns))
        raise ValueError(f"{name} must have shape [B, N, {width}], got {list(clouds.shape)}")
