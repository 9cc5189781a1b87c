import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from voxops._grid.cells import Cells
from voxops._grid.epilogue import Epilogue
from voxops._grid.rows import Rows
from voxops._grid.window import Window
from voxops._runtime.native import extension

_FORMAT = 1
"""The version of the saved state."""


class Route(NamedTuple):
    """A kernel between two maps."""

    input: extension.MapKey
    output: extension.MapKey
    region: extension.Region
    is_transposed: bool
    is_shared: bool = True
    """Whether other layers can take it too, which makes its tables for gradients worth keeping."""


class IndicePairs:
    """What an `indice_key` names: the rows on both sides of a layer, and how its taps join them.

    The tables are the manager's, and live as long as these rows do. Weights are [taps, in, out].
    """

    _is_bare = False
    """Whether `without_tables` has made these pairs, so that it need not copy them again."""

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
        self._region = window.region(self.taps)
        self.source, self._start = source, source.cells.ready_for(window)
        self.source_shape, self.target_shape = list(source_shape), list(target_shape)

    def _far_end(self, rows: Rows) -> Cells:
        """Rows on the output's grid, in the terms of the input's map."""
        return rows.cells.within(self._start.manager, self.window.output_stride(self._start.stride))

    def convolve(
        self, features: Tensor, weight: Tensor, epilogue: Epilogue, is_keyed: bool
    ) -> Tensor:
        """From the source's rows to the target's. A shorter weight has the first taps only."""
        is_submanifold = self.window.kind == "submanifold"
        if is_submanifold and self.source.repeats is not None:
            return epilogue.apply(self._convolve_repeats(features, weight))
        manager, key, _ = self._start
        output = key if is_submanifold else self._far_end(self.target).key
        taps, is_transposed = weight.shape[0], self.window.kind == "transposed"
        region = self._region if taps == self.taps else self.window.region(taps)
        route = Route(key, output, region, is_transposed, is_keyed or is_submanifold)
        distinct = self.source.one_per_cell(features)
        return extension.convolve_along(manager, *route, distinct, weight, *epilogue)

    def _convolve_repeats(self, features: Tensor, weight: Tensor) -> Tensor:
        """The centre tap reads each row itself, and every other tap the first row of a cell."""
        taps, centre = weight.shape[0], self.window.centre()
        centre = centre if centre is not None and centre < taps else None
        others = weight if centre is None else torch.cat([weight[:centre], weight[centre + 1 :]])
        manager, key, _ = self._start
        route = Route(key, key, self.window.region(taps, centre), is_transposed=False)
        distinct = self.source.one_per_cell(features)
        sums = extension.convolve_along(manager, *route, distinct, others, *Epilogue())
        sums = self.source.one_per_row(sums)
        if centre is None:
            return sums
        return sums.addmm(features.to(sums.dtype), weight[centre].to(sums.dtype))

    def convolve_back(
        self, rows: Rows, features: Tensor, weight: Tensor, epilogue: Epilogue
    ) -> Tensor:
        """From `rows`, which lie on the target's grid, to the source's rows."""
        manager, key, _ = self._far_end(rows)
        route = Route(key, self._start.key, self._region, self.window.kind != "transposed")
        is_fused = self.source.repeats is None
        fused, distinct = epilogue if is_fused else Epilogue(), rows.one_per_cell(features)
        output = extension.convolve_along(manager, *route, distinct, weight, *fused)
        return output if is_fused else epilogue.apply(self.source.one_per_row(output))

    def pool(self, features: Tensor, reduce: str) -> Tensor:
        manager, key, _ = self._start
        window = self._region, list(self.window.stride), False, False
        distinct, target = self.source.one_per_cell(features), self.target.cells.key
        return extension.pool(manager, key, distinct, *window, target, reduce, False)[0]

    def target_alone(self) -> Rows:
        """The target's rows for a layer with no key, whose table need not outlive the call."""
        if self.target is self.source:
            return self.source.as_mapped()
        return self.target.without_tables()

    def without_tables(self) -> "IndicePairs":
        """The same pairs, on maps of their own that nothing has been cached for."""
        if self._is_bare:
            return self
        bare = object.__new__(IndicePairs)
        bare.__dict__ = self.__dict__ | {"_is_bare": True}
        bare.source = self.source.without_tables()
        bare.target = bare.source if self.target is self.source else self.target.without_tables()
        is_own_map = self._start is self.source.cells
        bare._start = bare.source.cells if is_own_map else self._start.without_tables()
        return bare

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
