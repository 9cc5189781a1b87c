"""stored_programs.py DIRECTORY: save exported programs that use every kind of layer."""

import gzip
import io
import sys
from pathlib import Path

import torch

import voxops

sys.path.append(str(Path(__file__).parents[1] / "python"))
from deployed import NETWORKS, scene, small_unet


class EveryLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.networks = torch.nn.ModuleList(make() for make in NETWORKS.values())

    def forward(self, features, coords):
        return [network(features, coords) for network in self.networks]


def saved(model):
    """The program's file, and the model's result for a scene that the program has not seen."""
    program = voxops.export(model, [scene(40)])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the paths of the machine that records.
    file = io.BytesIO()
    torch.export.save(program, file)
    with torch.no_grad():
        return {"program": file.getvalue(), "arguments": scene(90), "result": model(*scene(90))}


def store_programs(directory):
    torch.manual_seed(0)
    programs = {"inference": saved(EveryLayer().eval()), "training": saved(small_unet())}
    with gzip.GzipFile(directory / "programs.pt.gz", "wb", mtime=0) as file:
        torch.save(programs, file)
    schemas = [str(s) for s in torch._C._jit_get_all_schemas() if s.name.startswith("voxops::_")]
    (directory / "private_schemas.txt").write_text("\n".join(sorted(schemas)) + "\n")


if __name__ == "__main__":
    store_programs(Path(sys.argv[1]))
