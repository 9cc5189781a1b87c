"""Train a sparse detector to find the cars in generated LiDAR sweeps, and draw its boxes.

python examples/detection.py [--steps 2000] [--device cpu] [--capture]
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm, trange

import sweeps
import voxops
from average_precision import Detections, average_precision
from birds_eye import draw
from detector import Detector, Predictor, detection_loss
from sweeps import Sweep

DRAWN_SCORE = 0.3

Predict = Callable[[Tensor], tuple[Tensor, Tensor]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=2000, help="one sweep each")
    parser.add_argument("--streets", type=int, default=160, help="a quarter of them is held out")
    has_cuda = torch.cuda.is_available() and voxops.backends()["cuda"].loaded
    parser.add_argument("--device", default="cuda" if has_cuda else "cpu")
    parser.add_argument("--out", type=Path, default=Path("detection"), help="a folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--capture", action="store_true", help="detect through voxops.capture")
    options = parser.parse_args()
    if options.steps < 1 or options.streets < 4:
        parser.error("--steps must be at least 1, and --streets at least 4")
    return options


def turned_at_random(sweep: Sweep) -> Sweep:
    return sweeps.turned(sweep, random.uniform(-math.pi, math.pi))


def train(model: Detector, data: list[Sweep], steps: int, device: str) -> list[float]:
    """Returns the loss of each step."""
    optimizer = torch.optim.AdamW(model.parameters(), 0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    losses = []
    progress = trange(steps, desc="training")
    for _ in progress:
        points, cars = turned_at_random(random.choice(data))
        loss = detection_loss(model(points.to(device)), cars.to(device))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{statistics.mean(losses[-20:]):.3f}", refresh=False)
    return losses


@torch.inference_mode()
def detect(predictor: Predict, scans: list[Tensor]) -> tuple[list[Detections], float]:
    """Each scan's boxes and scores on the CPU, without spare slots, and the median ms."""
    found, seconds = [], []
    for points in scans:
        start = time.perf_counter()
        boxes, scores = (result.cpu() for result in predictor(points))
        seconds.append(time.perf_counter() - start)
        found.append((boxes[scores > 0], scores[scores > 0]))
    return found, 1e3 * statistics.median(seconds)


def report(losses: list[float], found: list[Detections], held_out: list[Sweep]) -> None:
    tenth = math.ceil(len(losses) / 10)
    first, last = statistics.mean(losses[:tenth]), statistics.mean(losses[-tenth:])
    print(f"loss {first:.3f} in the first tenth of the steps, {last:.3f} in the last")
    truths = [sweep.cars for sweep in held_out]
    print(f"held out: {sum(map(len, truths))} cars in {len(truths)} streets")
    for least_iou in (0.5, 0.7):
        print(f"AP {average_precision(found, truths, least_iou):.3f} at 3-D IoU {least_iou}")


def main() -> None:
    options = parse_arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    streets = [sweeps.generate(seed) for seed in tqdm(range(options.streets), "generating")]
    quarter = len(streets) // 4
    training, held_out = streets[quarter:], list(map(turned_at_random, streets[:quarter]))

    model = Detector(sweeps.RADIUS).to(options.device)
    losses = train(model, training, options.steps, options.device)
    predictor = Predictor(model).eval()
    scans = [sweep.points.to(options.device) for sweep in held_out]
    found, eager_ms = detect(predictor, scans)
    print(f"points to boxes, eager: {eager_ms:.2f} ms")
    if options.capture:
        found, captured_ms = detect(voxops.capture(predictor, [(scans[0],)]), scans)
        print(f"points to boxes, captured: {captured_ms:.2f} ms")
    report(losses, found, held_out)

    boxes, scores = found[0]
    confident, picture = scores > DRAWN_SCORE, options.out / "boxes.png"
    draw(held_out[0], boxes[confident], scores[confident], picture)
    print(f"picture {picture}")


if __name__ == "__main__":
    main()
