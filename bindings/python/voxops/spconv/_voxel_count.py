"""spconv's option `record_voxel_count`, whose buffer is a key of checkpoints."""

import torch
from torch import Tensor, nn

_MOST_ROWS = "max_num_voxels_during_training"


class CountsVoxels(nn.Module):
    """Keeps the most output rows that a layer has seen, if it is asked to."""

    def _start_count(self, record_voxel_count: bool) -> None:
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer(_MOST_ROWS, torch.zeros(1, dtype=torch.int32))

    def _count(self, features: Tensor) -> None:
        if self.record_voxel_count:
            self.get_buffer(_MOST_ROWS).clamp_(min=features.shape[0])

    def get_max_num_voxels(self) -> Tensor | None:
        return self._buffers.get(_MOST_ROWS)
