"""Spreads a program over CUDA streams, so that maps are built beside the first layers."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import fx

from voxops._capture.rewrites import fused_convolution
from voxops._runtime.native import ops

LAYERS = 0
"""The lane of the convolutions and all that depends on them. It is the stream of the run itself."""
MAPS = 1
"""Each map is made from the one before, so one lane serves them all."""
_TABLES = (2, 3, 4)


def assign_lanes(steps: Sequence[fx.Node]) -> dict[fx.Node, int]:
    """A step follows a layer or a table that it reads. Any other table takes the next lane."""
    table_makers = ops._search_plan.default, ops._convolution_plan.default
    next_lane = itertools.cycle(_TABLES)
    lanes: dict[fx.Node, int] = {}
    for step in steps:
        earlier = {lanes.get(node, MAPS) for node in step.all_input_nodes}
        if step.target is fused_convolution or LAYERS in earlier:
            lanes[step] = LAYERS
        elif earlier - {MAPS}:
            lanes[step] = max(earlier)
        else:
            lanes[step] = next(next_lane) if step.target in table_makers else MAPS
    return lanes


class Lanes:
    """The streams of one run. On other devices than CUDA there is only the current one."""

    def __init__(self, device: torch.device) -> None:
        self._streams: list[torch.cuda.Stream] = []
        if device.type == "cuda":
            # The layers wait for these, whose kernels are short and should not queue behind them.
            beside = [torch.cuda.Stream(device, priority=-1) for _ in (MAPS, *_TABLES)]
            self._streams = [torch.cuda.current_stream(device), *beside]
            for stream in beside:
                stream.wait_stream(self._streams[LAYERS])
        self._finished: dict[object, tuple[int, int, torch.cuda.Event]] = {}
        self._awaited: dict[tuple[int, int], int] = {}

    @contextlib.contextmanager
    def running(self, work: object, lane: int, after: Iterable[object]) -> Iterator[bool]:
        """Makes the lane current, once the earlier work `after` has finished. It yields whether the
        lane has to wait for another one."""
        if not self._streams:
            yield False
            return
        stream, waits = self._streams[lane], False
        for source, number, event in filter(None, map(self._finished.get, after)):
            if source != lane and number > self._awaited.get((lane, source), -1):
                stream.wait_event(event)
                self._awaited[lane, source], waits = number, True
        with torch.cuda.stream(stream):
            yield waits
        self._finished[work] = lane, len(self._finished), stream.record_event()

    def join(self) -> None:
        for stream in self._streams[1:]:
            self._streams[LAYERS].wait_stream(stream)
