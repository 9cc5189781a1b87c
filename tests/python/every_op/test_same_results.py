"""A call gives the same bits on every run, thread count and stream, and integers on any backend."""

import torch

from sampled import calls_of, changed, each_function, places_in, results_of
from voxops._testing import SAMPLES
from workloads import assert_same_bits

ROWS = 20_000  # Enough for the work to be shared among threads and blocks.


@each_function
def test_every_run_and_thread_count(name, device):
    for arguments in calls_of(name, device, rows=ROWS):
        want = results_of(name, arguments)
        for threads in (1, 3):
            if not SAMPLES[name].runs_torch_kernels:
                torch.set_num_threads(threads)
            assert_same_bits(results_of(name, arguments), want)


@each_function
def test_integers_equal_those_of_the_cpu(name, accelerator):
    pairs = zip(calls_of(name, accelerator, rows=900), calls_of(name, "cpu", rows=900), strict=True)
    for there, here in pairs:
        for got, want in zip(results_of(name, there), results_of(name, here), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert got.is_floating_point() or torch.equal(got.cpu(), want)


@each_function
def test_a_busy_side_stream(name, cuda):
    """The inputs are zeros until that stream copies them, so work on any other goes wrong."""
    for arguments in calls_of(name, cuda, rows=ROWS):
        want = results_of(name, arguments)
        tensors = [(p, x) for p, x in places_in(arguments) if torch.is_tensor(x) and x.is_cuda]
        late = changed(arguments, [(place, lambda x: x.detach().zero_()) for place, _ in tensors])
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            values = dict(places_in(late))
            for place, x in tensors:
                values[place].copy_(x.detach()).requires_grad_(x.requires_grad)
            got = results_of(name, late)
        torch.cuda.synchronize()
        assert_same_bits(got, want)
