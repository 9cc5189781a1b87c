"""A program at one set of capacities: its buffers and, on CUDA, its graph."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, fx

from voxops._capture.padding import Padded
from voxops._capture.program import Program
from voxops._capture.run import Run
from voxops._capture.sizes import Sizes, compiled


class Outcome(NamedTuple):
    sizes: Sizes
    """The value of each symbol. Those after the first that overflowed may be too low."""
    overflowed: bool
    results: list[Any] | None
    """None after an overflow, and where only eager mode gives the right result or error."""


@contextlib.contextmanager
def _own_blas_workspaces() -> Iterator[None]:
    """torch keeps cuBLAS' workspace for each stream. A graph must neither use one that may be freed
    before it, nor leave one behind for others."""
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


class Replay:
    """Runs scenes through one set of buffers, so its calls must not overlap.

    Args:
        inputs: The symbols of the arguments' sizes, which are a part of those in `capacities`.
        usual: A typical value for each symbol, for which the kernels are chosen.
        records: Whether to record a CUDA graph. If not, each call executes the program's steps.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Any],
        capacities: Sizes,
        usual: Sizes,
        records: bool,
    ) -> None:
        self._stream: torch.cuda.Stream | None = None
        self._program, self._symbols = program, list(inputs)
        self.capacities, self._usual = capacities, usual
        self._is_cuda = program.device.type == "cuda"
        self._buffers = [self._buffer_for(node.meta["val"]) for node in program.inputs]
        self._host_counts = torch.zeros(len(inputs), dtype=torch.int32, pin_memory=self._is_cuda)
        self._host_status: Tensor | None = None
        self._packed: dict[fx.Node, Tensor] = {}
        self._graph: torch.cuda.CUDAGraph | None = None
        self._published = torch.cuda.Event(external=True) if self._is_cuda else None

        # With no live rows this is quick. It packs the weights, and refuses what cannot be padded.
        self._compile_checks(self._execute())
        if records and self._is_cuda:
            graph = torch.cuda.CUDAGraph()
            stream = torch.cuda.Stream(program.device)
            recording = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
            with torch.cuda.device(program.device), _own_blas_workspaces(), recording:
                self._execute()
            self._graph = graph

    @property
    def is_graph(self) -> bool:
        return self._graph is not None

    def _buffer_for(self, traced: Tensor) -> Tensor:
        shape = [int(size.xreplace(self.capacities)) for size in self._program.shape_of(traced)]
        return torch.zeros(shape, dtype=traced.dtype, device=traced.device)

    def _execute(self) -> Run:
        self._outputs: list[Any] = []
        run = Run(self._program, self.capacities, self._usual, self._packed)
        counts = self._host_counts.to(self._program.device, non_blocking=self._is_cuda)

        def publish() -> None:
            words = [tally.found for tally in run.padding.tallies] + run.padding.failures
            status = torch.stack(words) if words else counts[:0]
            if self._host_status is None:
                self._host_status = torch.empty_like(status, device="cpu", pin_memory=self._is_cuda)
            self._host_status.copy_(status, non_blocking=self._is_cuda)
            if self._published is not None:
                self._published.record()

        self._outputs = run.execute(
            self._buffers, dict(zip(self._symbols, counts, strict=True)), publish
        )
        return run

    def _compile_checks(self, run: Run) -> None:
        """Prepares what the host does with the status of each call."""
        tallies = run.padding.tallies
        found = [
            tally.size if tally.is_first else sympy.Symbol(f"found{n}")
            for n, tally in enumerate(tallies)
        ]
        self._found_symbols = found
        self._limits = [run.padding.capacity(t.size) if t.is_first else None for t in tallies]
        assumed = [
            sympy.Eq(symbol, tally.size) for symbol, tally in zip(found, tallies, strict=True)
        ]
        conditions = [*assumed, *self._program.conditions, *run.padding.conditions]
        sizes = [
            list(output.shape) if isinstance(output, Padded) else output
            for output in self._outputs
            if isinstance(output, (Padded, sympy.Basic))
        ]
        self._evaluate = compiled([*self._symbols, *found], [conditions, *sizes])
        if self._published is not None:
            self._published.synchronize()

    def __call__(self, tensors: Sequence[Tensor], sizes: Sizes) -> Outcome:
        """It waits until the sizes are known, which on CUDA is long before the last layer ends."""
        if self._is_cuda:
            self._follow_stream()
        self._host_counts.numpy()[:] = list(sizes.values())
        for buffer, tensor in zip(self._buffers, tensors, strict=True):
            buffer.as_strided(tensor.shape, buffer.stride()).copy_(tensor)
        if self._graph is None:
            self._execute()
        else:
            self._graph.replay()
        if self._published is not None:
            self._published.synchronize()

        assert self._host_status is not None
        status = self._host_status.tolist()
        found, failures = status[: len(self._limits)], status[len(self._limits) :]
        all_sizes = sizes | dict(zip(self._found_symbols, found, strict=True))
        if any(
            limit is not None and n > limit for n, limit in zip(found, self._limits, strict=True)
        ):
            return Outcome(all_sizes, True, None)
        conditions, *shapes = self._evaluate(*sizes.values(), *found)
        is_right = all(conditions) and not any(failures)
        return Outcome(all_sizes, False, self._copied_results(iter(shapes)) if is_right else None)

    def _copied_results(self, sizes: Iterator[Any]) -> list[Any]:
        def result_of(output: Any) -> Any:
            if isinstance(output, Padded):
                live = output.values.as_strided(next(sizes), output.values.stride())
                return live.clone()
            return next(sizes) if isinstance(output, sympy.Basic) else output

        return [result_of(output) for output in self._outputs]

    def _follow_stream(self) -> None:
        """The last call may still be running, on another stream."""
        stream = torch.cuda.current_stream(self._program.device)
        if self._stream is not None and stream != self._stream:
            stream.wait_stream(self._stream)
        self._stream = stream

    def __del__(self) -> None:
        if self._stream is not None:  # The buffers must outlive the last call.
            self._stream.synchronize()
