"""Package the U-Net that segmentation.py has trained, for examples/cpp/segment_scan.

python examples/package.py segmentation/checkpoint.pt [--device cuda]
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

import scenes
import voxops
from unet import UNet


class Segmenter(nn.Module):
    """From the points of one scan, in metres, to their scores. It prepares them as training did."""

    def __init__(self, checkpoint: Path, voxel_size: float) -> None:
        super().__init__()
        state = torch.load(checkpoint, map_location="cpu")["model"]
        inputs, classes = state["stem.0.kernel"].shape[1], state["head.kernel"].shape[1]
        self.network, self.voxel_size, self.columns = UNet(inputs, classes), voxel_size, inputs + 1
        self.network.load_state_dict(state)

    def forward(self, points: Tensor) -> Tensor:
        places = nn.functional.pad(points[:, :3] / self.voxel_size, (1, 0), value=0)
        features = nn.functional.pad(points[:, 2:], (1, 0), value=1)
        scores: Tensor = self.network(places, features)
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--voxel-size", type=float, default=0.25, help="as in training")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if not options.checkpoint.is_file():
        raise SystemExit(f"there is no {options.checkpoint}: run segmentation.py first")

    model = Segmenter(options.checkpoint, options.voxel_size).to(options.device).eval()
    street = nn.functional.pad(scenes.generate(0)[0], (0, model.columns - 3))
    program = voxops.export(model, [(street.to(options.device),)])
    package = options.checkpoint.with_name("unet.pt2")
    torch._inductor.aoti_compile_and_package(
        program,
        package_path=str(package),
        inductor_configs={"aot_inductor.metadata": {"columns": str(model.columns)}},
    )
    scan = package.with_name("street.bin")
    street.numpy().tofile(scan)
    print(f"package {package}\na scan of {model.columns} columns to try it on: {scan}")


if __name__ == "__main__":
    main()
