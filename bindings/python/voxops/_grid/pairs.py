import math
from typing import Any

import torch
from torch import Tensor

from voxops._grid.cells import Cells
from voxops._grid.epilogue import Epilogue
from voxops._grid.rows import Rows
from voxops._grid.window import Window
from voxops._runtime.native import extension

_FORMAT = 1


class IndicePairs:
    """What an `indice_key` names: the rows on both sides of a layer, and how its taps join them.

    The tables are the manager's, and live as long as these rows do. Weights are [taps, in, out].
    """

    def __init__(
        self,
        window: Window,
        source: Rows,
        source_shape: list[int],
        target_shape: list[int],
        batch_size: int,
    ) -> None:
        self._describe(window, source, source_shape, target_shape)
        self.target = source
        if window.kind != "submanifold":
            self.target = Rows(self._start.reached(window, self.taps, batch_size, target_shape))

    def _describe(
        self, window: Window, source: Rows, source_shape: list[int], target_shape: list[int]
    ) -> None:
        self.window, self.taps = window, math.prod(window.size)
        self.source, self._start = source, source.cells.ready_for(window)
        self.source_shape, self.target_shape = list(source_shape), list(target_shape)

    def _far_end(self, rows: Rows) -> Cells:
        """Rows on the output's grid, in the terms of the input's map."""
        return rows.cells.within(self._start.manager, self.window.output_stride(self._start.stride))

    def convolve(self, features: Tensor, weight: Tensor, epilogue: Epilogue) -> Tensor:
        """From the source's rows to the target's. A shorter weight has the first taps only."""
        start, is_submanifold = self._start, self.window.kind == "submanifold"
        if is_submanifold and self.source.repeats is not None:
            return epilogue.apply(self._convolve_repeats(features, weight))
        return extension.convolve_along(
            start.manager,
            start.key,
            start.key if is_submanifold else self._far_end(self.target).key,
            self.window.region(weight.shape[0]),
            self.window.kind == "transposed",
            self.source.one_per_cell(features),
            weight,
            *epilogue,
        )

    def _convolve_repeats(self, features: Tensor, weight: Tensor) -> Tensor:
        """The centre tap reads each row itself, and every other tap the first row of a cell."""
        taps, centre = weight.shape[0], self.window.centre()
        centre = centre if centre is not None and centre < taps else None
        others = weight if centre is None else torch.cat([weight[:centre], weight[centre + 1 :]])
        manager, key, _ = self._start
        region, distinct = self.window.region(taps, centre), self.source.one_per_cell(features)
        sums = extension.convolve_along(
            manager, key, key, region, False, distinct, others, *Epilogue()
        )
        sums = self.source.one_per_row(sums)
        if centre is None:
            return sums
        return sums.addmm(features.to(sums.dtype), weight[centre].to(sums.dtype))

    def convolve_back(
        self, rows: Rows, features: Tensor, weight: Tensor, epilogue: Epilogue
    ) -> Tensor:
        """From `rows`, which lie on the target's grid, to the source's rows."""
        is_fused = self.source.repeats is None
        far_end = self._far_end(rows)
        output = extension.convolve_along(
            far_end.manager,
            far_end.key,
            self._start.key,
            self.window.region(self.taps),
            self.window.kind != "transposed",
            rows.one_per_cell(features),
            weight,
            *(epilogue if is_fused else Epilogue()),
        )
        return output if is_fused else epilogue.apply(self.source.one_per_row(output))

    def pool(self, features: Tensor, reduce: str) -> Tensor:
        return extension.pool(
            self._start.manager,
            self._start.key,
            self.source.one_per_cell(features),
            window=(self.window.region(self.taps), list(self.window.stride), False, False),
            target=self.target.cells.key,
            reduce=reduce,
            with_counts=False,
        )[0]

    def target_alone(self) -> Rows:
        """The target's rows for a layer with no key, whose table need not outlive the call."""
        if self.target is self.source:
            return self.source.as_mapped()
        return Rows(self.target.cells.without_tables())

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "window": tuple(self.window),
            "indices": (self.source.as_mapped().indices, self.target.as_mapped().indices),
            "shapes": (self.source_shape, self.target_shape),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise ValueError("this indice_dict was saved by a newer voxops")
        source, target = map(Rows.checked, state["indices"])
        self._describe(Window(*state["window"]), source, *state["shapes"])
        self.target = source if self.window.kind == "submanifold" else target.as_mapped()
