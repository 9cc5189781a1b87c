"""The example scripts, and training under torchrun."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from workloads import assert_same_bits, run_python

EXAMPLES = Path(__file__).parents[3] / "examples"
LOOPBACK = (
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
)
RUN_EACH = """
import runpy, sys
sys.path.insert(0, sys.argv[1])
for command in sys.argv[2:]:
    sys.argv = command.split("|")
    runpy.run_module(sys.argv[0], run_name="__main__")
"""


def run_examples(*commands):
    return run_python(RUN_EACH, EXAMPLES, *("|".join(map(str, words)) for words in commands))


def torchrun(*arguments):
    code = "from torch.distributed.run import main; main()"
    return run_python(code, *LOOPBACK, *arguments, GLOO_SOCKET_IFNAME="lo")


def score(output):
    return float(re.search(r"held-out m?IoU (\S+)", output)[1])


@pytest.fixture
def scans(tmp_path):
    """Two sheets, told apart by their height, with an intensity, a NaN and an unlabelled point."""
    for seed in range(3):
        rows = np.random.default_rng(seed).random((800, 5)) * [8, 8, 0.1, 1, 0]
        rows[400:, 2::2] += [3, 1]
        rows[0, 0], rows[1, 4] = np.nan, -1
        np.save(tmp_path / f"{seed}.npy", rows)
    return tmp_path


def test_segmentation_learns_the_generated_streets(device, tmp_path):
    output = run_examples(["segmentation", "--steps", 30, "--device", device, "--out", tmp_path])
    assert score(output) > 0.4
    assert (tmp_path / "prediction.png").read_bytes().startswith(b"\x89PNG")


def test_a_resumed_run_equals_an_unbroken_one(device, scans):
    start = "segmentation", "--scans", scans, "--device", device, "--precision", "float16", "--out"
    run_examples(
        [*start, scans / "whole", "--steps", 6],
        [*start, scans / "parts", "--steps", 3],
        [*start, scans / "parts", "--steps", 6, "--resume"],
    )
    whole, parts = (torch.load(scans / name / "checkpoint.pt") for name in ("whole", "parts"))
    assert_same_bits(parts["model"], whole["model"])


def test_segmentation_under_torchrun(scans):
    options = "--scans", scans, "--steps", 40, "--device", "cpu", "--out", scans / "out"
    assert score(torchrun(EXAMPLES / "segmentation.py", *options)) > 0.9


def test_two_ranks_agree_with_one_process_even_if_one_has_no_points():
    assert torchrun(Path(__file__).with_name("two_ranks.py")).count("agrees") == 2


def test_the_pillar_encoder_learns(device):
    assert score(run_examples(["pillars", "--steps", 120, "--device", device])) > 0.6


def test_each_seed_and_step_has_a_batch_of_its_own(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    pick_scenes = importlib.import_module("segmentation").pick_scenes
    batches = {tuple(pick_scenes(1000, 4, seed, step)) for seed in range(3) for step in range(5)}
    assert len(batches) == 15
