"""Chooses the capacities for each scene, and falls back on eager mode where none will do."""

import contextlib
import copy
import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.autocast_mode import is_autocast_available
from torch.utils import _pytree as pytree

from voxops._capture.program import Program
from voxops._capture.replay import Outcome, Replay
from voxops._capture.sizes import Sizes
from voxops._deploy.export import Example, checked_leaves
from voxops._runtime.tracing import assuming_distinct_indices

HEADROOM = 1.25
"""A capacity is this many times the rows that are expected."""
MOST_REPLAYS = 8
"""How many replays a model keeps. The one that was used longest ago makes way for a new one."""

_FEWEST_ROWS = 64
"""The least capacity. A small size, such as a number of boxes, varies by more than the headroom."""
_FEW_INPUT_ROWS = 1024
"""Smaller scenes are no faster, and so share a graph."""

Bucket = tuple[int, ...]
"""The capacity for each size of the arguments. They double from one bucket to the next."""


def _roomy(rows: float) -> int:
    return max(math.ceil(HEADROOM * rows), _FEWEST_ROWS)


class Captured:
    """A frozen model that runs on padded buffers. `voxops.capture` makes one."""

    def __init__(self, model: nn.Module, examples: Sequence[Example]) -> None:
        leaves = checked_leaves(examples)[0]
        devices = {leaf.device for leaf in leaves if isinstance(leaf, Tensor)}
        if len(devices) != 1:
            raise ValueError(
                f"examples must hold tensors, all on one device, got {devices or None}"
            )
        self._device_type = devices.pop().type
        has_autocast = is_autocast_available(self._device_type)
        is_cast = has_autocast and torch.is_autocast_enabled(self._device_type)
        self._lowered_to = torch.get_autocast_dtype(self._device_type) if is_cast else None
        self._lock = threading.Lock()
        self._replays: dict[Bucket, Replay] = {}

        with torch.inference_mode(False), torch.no_grad():
            self._model = copy.deepcopy(model).requires_grad_(False).eval()
            for example in examples:  # A bad one gets the model's own error.
                self._model(*pytree.tree_map_only(Tensor, torch.clone, example))
            # A program that allows for repeated indices of spconv's is slower.
            with assuming_distinct_indices():
                self._program = Program(self._model, examples)
            if not self._measure(examples):
                self._program = Program(self._model, examples)
                self._measure(examples)
            for example in examples:
                self._padded_results(example)

    def __call__(self, *arguments: Any) -> Any:
        with torch.no_grad():
            try:
                results = self._padded_results(arguments)
            except RuntimeError as error:
                # With its headroom, a scene may pass a limit or the memory that it fits without.
                warnings.warn(f"capture: this scene runs eagerly. {error}", stacklevel=2)
                results = None
            if results is not None:
                return pytree.tree_unflatten(results, self._program.result_layout)
            with self._autocast(self._lowered_to):
                return self._model(*arguments)

    def _padded_results(self, arguments: Example) -> list[Any] | None:
        match = self._program.match(arguments)
        with self._lock:
            return None if match is None else self._run(*match).results

    def __reduce__(self) -> Any:
        raise TypeError("a captured model cannot be saved or copied; capture the model again")

    def _autocast(self, dtype: torch.dtype | None) -> Any:
        if not is_autocast_available(self._device_type):
            return contextlib.nullcontext()
        return torch.autocast(self._device_type, dtype, enabled=dtype is not None)

    @contextlib.contextmanager
    def _executing_steps(self) -> Iterator[None]:
        """The program holds its own casts, and its buffers must be ordinary tensors."""
        with torch.inference_mode(False), torch.no_grad(), self._autocast(None):
            yield

    def _fit(
        self,
        replay: Replay,
        tensors: list[Tensor],
        sizes: Sizes,
        rebuild: Callable[[Sizes], Replay],
    ) -> tuple[Replay, Outcome]:
        """Runs a scene, in larger and larger replays until nothing overflows."""
        while True:
            if replay.is_graph:
                outcome = replay(tensors, sizes)
            else:
                with self._executing_steps():
                    outcome = replay(tensors, sizes)
            if not outcome.overflowed:
                return replay, outcome
            # What comes after an overflow was made from too few rows, so it grows in proportion.
            capacities, growth = dict(replay.capacities), 1.0
            for symbol, rows in outcome.sizes.items():
                if growth * rows > capacities.get(symbol, math.inf) and symbol not in sizes:
                    needed = growth * rows
                    growth = needed / capacities[symbol] if growth == 1 else growth
                    capacities[symbol] = _roomy(needed)
            replay = rebuild(capacities)

    def _new_replay(self, inputs: Sizes, capacities: Sizes, usual: Sizes, records: bool) -> Replay:
        with self._executing_steps():
            return Replay(self._program, list(inputs), capacities, usual, records)

    def _measure(self, examples: Sequence[Example]) -> bool:
        """Finds all sizes of each example, and returns whether the program holds for all."""
        self._measured: list[Sizes] = []
        holds = True
        for tensors, sizes in filter(None, map(self._program.match, examples)):
            guess = dict.fromkeys(self._program.found_symbols, _roomy(sum(sizes.values()))) | sizes

            def rebuild(capacities: Sizes, sizes: Sizes = sizes) -> Replay:
                return self._new_replay(sizes, capacities, capacities, records=False)

            outcome = self._fit(rebuild(guess), tensors, sizes, rebuild)[1]
            self._measured.append(outcome.sizes)
            holds &= outcome.results is not None
        return holds

    def _bucket_of(self, sizes: Sizes) -> Bucket:
        """The largest example lies in its bucket with just the headroom to spare."""
        bucket = []
        for symbol, rows in sizes.items():
            capacity = math.ceil(HEADROOM * max(example[symbol] for example in self._measured))
            while capacity < rows:
                capacity *= 2
            while capacity // 2 >= max(rows, _FEW_INPUT_ROWS):
                capacity //= 2
            bucket.append(capacity)
        return tuple(bucket)

    def _usual_sizes(self, inputs: Sizes) -> Sizes:
        """The nearest example's sizes, scaled to a bucket. They choose the kernels, so they must
        not depend on earlier scenes, or the last bits of a result would."""

        def scale_of(example: Sizes) -> float:
            return sum(inputs.values()) / HEADROOM / max(sum(example[s] for s in inputs), 1)

        nearest = min(self._measured, key=lambda example: abs(math.log(scale_of(example) or 1)))
        return {symbol: math.ceil(rows * scale_of(nearest)) for symbol, rows in nearest.items()}

    def _run(self, tensors: list[Tensor], sizes: Sizes) -> Outcome:
        bucket = self._bucket_of(sizes)

        def rebuild(capacities: Sizes | None) -> Replay:
            inputs = dict(zip(sizes, bucket, strict=True))
            usual = self._usual_sizes(inputs)
            capacities = capacities or {s: _roomy(rows) for s, rows in usual.items()} | inputs
            if len(self._replays) == MOST_REPLAYS:
                del self._replays[next(iter(self._replays))]
            return self._new_replay(sizes, capacities, usual, records=True)

        replay = self._replays.pop(bucket, None) or rebuild(None)
        self._replays[bucket], outcome = self._fit(replay, tensors, sizes, rebuild)
        return outcome
