"""The detection example: its training, its fixed-size prediction and its metric."""

import importlib
import re
from pathlib import Path

import pytest
import torch

from captured import check_scenes
from workloads import run_python

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def example(monkeypatch):
    """Imports a module of the examples by its name."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def cars_at(*xs):
    return torch.tensor([[x, 0.0, 0, 4, 2, 2, 0] for x in xs]).view(-1, 7)


def test_average_precision_of_a_known_ranking(example):
    average_precision = example("average_precision").average_precision
    truths = [cars_at(0, 10), cars_at(20, 30), cars_at(), cars_at(40)]
    found = [
        (cars_at(0, 0, 11), torch.tensor([0.8, 0.9, 0.5])),  # The box at 11 has an IoU of 3/5.
        (cars_at(20), torch.tensor([0.6])),
        (cars_at(30), torch.tensor([0.7])),  # The car at 30 is in another scene.
        (cars_at(), torch.zeros(0)),
    ]
    # The ranking is hit, repeat, miss, hit, hit. The last hit lifts the 2/4 before it to 3/5.
    assert average_precision(found, truths, 0.5) == pytest.approx((1 + 3 / 5 + 3 / 5) / 5)
    assert average_precision(found, truths, 0.7) == pytest.approx((1 + 2 / 4) / 5)
    assert average_precision(found[3:], truths[3:], 0.5) == 0


@pytest.mark.parametrize("count", [0, 1])
def test_a_prediction_fills_its_spare_slots_with_zeros(example, device, count):
    model = example("detector").Detector(radius=8).to(device).eval()
    with torch.no_grad():
        model.score.bias.fill_(4)
        predictor = example("detector").Predictor(model, slots=3)
        boxes, scores = predictor(torch.zeros(count, 4, device=device))
    assert boxes.shape == (3, 7)
    assert boxes.cpu().any(1).tolist() == (scores.cpu() > 0).tolist() == [count == 1, False, False]


def test_the_captured_detector_finds_the_same_boxes(example, device):
    detector, scans = example("detector"), [example("sweeps").generate(n).points for n in range(3)]
    predictor = detector.Predictor(detector.Detector(radius=32)).to(device, torch.float64)
    torch.nn.init.zeros_(predictor.detector.score.bias)
    first, *others = [(points.to(device, torch.float64),) for points in scans]
    check_scenes(predictor, first, [first, *others, (first[0][:50],)])


def test_the_loss_falls(device, tmp_path):
    code = "import sys; sys.path.insert(0, sys.argv.pop(1)); import detection; detection.main()"
    options = "--steps", 250, "--streets", 8, "--device", device, "--out", tmp_path, "--capture"
    output = run_python(code, EXAMPLES, *options)
    first, last = map(float, re.search(r"loss (\S+) in the first.*, (\S+) in", output).groups())
    assert last < 0.8 * first
    assert output.count("AP ") == output.count("points to boxes") == 2
    assert (tmp_path / "boxes.png").read_bytes().startswith(b"\x89PNG")
