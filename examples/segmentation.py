"""Train a sparse U-Net to label each point, on generated streets or on your scans.

python examples/segmentation.py [--scans FOLDER] [--resume]
torchrun --standalone --nproc-per-node 2 examples/segmentation.py
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm

import scenes
import voxops.minkowski as ME
from scenes import Scene
from unet import UNet

# Each point gets a score for each class, and the report a count for each pair of classes.
MOST_CLASSES = 4096


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    scenes.add_arguments(parser)
    parser.add_argument("--voxel-size", type=float, default=0.25)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=2, help="scenes per step and rank")
    parser.add_argument("--device", default="cuda" if ME.is_cuda_available() else "cpu")
    parser.add_argument(
        "--precision",
        choices=("float32", "float16", "bfloat16"),
        help="default: float16 on a GPU, else float32",
    )
    parser.add_argument("--out", type=Path, default=Path("segmentation"), help="a folder")
    parser.add_argument("--resume", action="store_true", help="from the checkpoint in --out")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def count_classes(data: list[Scene]) -> int:
    largest = max(int(labels.max()) for _, labels in data)
    if not 0 <= largest < MOST_CLASSES:
        raise SystemExit(
            f"the largest label is {largest:,}. Number the classes from 0 to at most "
            f"{MOST_CLASSES - 1:,}, and give unlabelled points -1"
        )
    return largest + 1


def collate(
    batch: list[Scene], voxel_size: float, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """Points in voxels, their features (1, the height and any further columns), and labels."""
    places = ME.utils.batched_coordinates([p[:, :3] / voxel_size for p, _ in batch], torch.float32)
    features = nn.functional.pad(torch.cat([p[:, 2:] for p, _ in batch]), (1, 0), value=1)
    return places.to(device), features.to(device), torch.cat([y for _, y in batch]).to(device)


def pick_scenes(count: int, batch_size: int, seed: int, batch_number: int) -> list[int]:
    """The scenes of one batch, among `count`. torch's generator reads only 32 bits of its seed."""
    generator = torch.Generator().manual_seed((seed << 20) + batch_number)
    return torch.randint(count, (batch_size,), generator=generator).tolist()


def train(
    model: nn.Module, data: list[Scene], device: torch.device, options: argparse.Namespace
) -> None:
    precision = getattr(
        torch, options.precision or ("float16" if device.type == "cuda" else "float32")
    )
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.GradScaler(device.type, enabled=precision == torch.float16)
    saved: dict[str, Any] = {"model": model, "optimizer": optimizer, "scaler": scaler}
    checkpoint, done = options.out / "checkpoint.pt", 0
    if options.resume:
        if not checkpoint.exists():
            raise SystemExit(f"--resume: there is no {checkpoint}")
        state = torch.load(checkpoint, map_location="cpu")
        done = state["steps"]
        for name, part in saved.items():
            part.load_state_dict(state[name])

    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    replica = nn.parallel.DistributedDataParallel(model) if ranks > 1 else model
    progress = tqdm(
        range(done, options.steps), "training", options.steps, initial=done, disable=rank > 0
    )
    for step in progress:
        # The step alone decides the batch and the rate, so a resumed run equals an unbroken one.
        picks = pick_scenes(len(data), options.batch, options.seed, step * ranks + rank)
        optimizer.param_groups[0]["lr"] = 0.01 / (1 + step / 50)
        points, features, labels = collate([data[i] for i in picks], options.voxel_size, device)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            scores = replica(points, features)
        losses = nn.functional.cross_entropy(
            scores.float(), labels, ignore_index=-1, reduction="none"
        )
        optimizer.zero_grad()
        scaler.scale(losses.mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        progress.set_postfix(loss=f"{losses.mean().item():.3f}", refresh=False)
        if rank == 0 and ((step + 1) % 50 == 0 or step + 1 == options.steps):
            state = {name: part.state_dict() for name, part in saved.items()} | {"steps": step + 1}
            torch.save(state, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)


def report(truth: Tensor, predicted: Tensor, names: list[str]) -> None:
    known, classes = truth >= 0, len(names)
    confusion = (
        (truth * classes + predicted)[known].bincount(minlength=classes**2).view(classes, -1)
    )
    ious = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
    shares = confusion.sum(1) / confusion.sum()
    print("  ".join(f"{name} {iou:.2f}" for name, iou in zip(names, ious, strict=True)))
    print(f"held-out mIoU {ious.nanmean():.3f} (chance {(shares / (2 - shares)).mean():.3f})")


def draw(scene: Scene, predicted: Tensor, path: Path) -> None:
    x, y, z = scene[0][:, :3].T
    order = (x + y).argsort(descending=True)  # Seen from a corner, far points first.
    figure = Figure(figsize=(13, 5), layout="constrained")
    panels = {"prediction": predicted, "truth": scene[1]}
    for axes, (title, labels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        place = (x - y)[order], (0.5 * (x + y) + 1.2 * z)[order]
        axes.scatter(
            *place, c=labels[order] % 10, s=3, linewidths=0, cmap="tab10", vmin=-0.5, vmax=9.5
        )
        axes.set(title=title, aspect="equal", xticks=[], yticks=[])
    figure.savefig(path, dpi=110)
    print(f"picture {path}")


def main() -> None:
    options = parse_arguments()
    device = torch.device(options.device)
    training, held_out = scenes.load(options.scans, columns=options.columns)
    classes = count_classes(training + held_out)
    torch.manual_seed(options.seed)
    model: nn.Module = UNet(training[0][0].shape[1] - 1, classes)
    if "LOCAL_RANK" in os.environ:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        model = ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(model)
    options.out.mkdir(parents=True, exist_ok=True)
    train(model.to(device), training, device, options)

    if not dist.is_initialized() or dist.get_rank() == 0:
        with torch.inference_mode():
            inputs = (collate([scene], options.voxel_size, device)[:2] for scene in held_out)
            predicted = [model.eval()(*scene).argmax(1).cpu() for scene in inputs]
        names = list(map(str, range(classes)) if options.scans else scenes.CLASSES)
        report(torch.cat([labels for _, labels in held_out]), torch.cat(predicted), names)
        draw(held_out[0], predicted[0], options.out / "prediction.png")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
