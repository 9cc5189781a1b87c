"""Stock mmdetection3d on voxops alone. `make test-frameworks` sets the environment up."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mmdet3d
import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner

import generated_kitti

STOCK = Path(mmdet3d.__file__).with_name(".mim")
SMALL_SECOND = Path(__file__).with_name("small_second.py")


def run(folder, *arguments):
    """Runs Python there, and returns what it printed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(STOCK), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with the converted data set in data/kitti, where the configs expect it."""
    folder = tmp_path_factory.mktemp("project")
    generated_kitti.write(folder / "data/kitti", scenes=12)
    run(folder, STOCK / "tools/create_data.py", "kitti", "--with-plane")
    return folder


def test_second_learns_to_find_cars(project, tmp_path):
    options = "--work-dir", tmp_path
    run(project, STOCK / "tools/train.py", SMALL_SECOND, *options)
    report = run(
        project, STOCK / "tools/test.py", SMALL_SECOND, tmp_path / "epoch_40.pth", *options
    )
    (precision,) = re.findall(r"Car_3D_AP40_moderate_strict: ([0-9.]+)", report)
    assert float(precision) >= 80


def test_torchrun_with_spawned_workers_repeats_its_losses(project, tmp_path, monkeypatch):
    """It is one process, with no `--launcher`, since mmengine's needs a GPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # torch's own CUDA gradients do not repeat.

    def losses(folder):
        torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"
        train = STOCK / "tools/train.py", SMALL_SECOND, "--work-dir", folder
        options = "train_cfg.max_epochs=1", "env_cfg.mp_cfg.mp_start_method=spawn"
        run(project, *torchrun, *train, "--cfg-options", *options)
        (log,) = folder.glob("*/vis_data/scalars.json")
        steps = map(json.loads, log.read_text().splitlines())
        return [step["loss"] for step in steps if "loss" in step]

    first, second = losses(tmp_path / "first"), losses(tmp_path / "second")
    assert len(first) == 12
    assert first == second


def sample_only_cars(config):
    """The stock sampler fails on a class that the data set lacks."""
    for step in config.train_dataloader.dataset.dataset.pipeline:
        if step.type == "ObjectSample":
            sampler = step.db_sampler
            sampler.sample_groups = {"Car": sampler.sample_groups.Car}
            sampler.prepare.filter_by_min_points = {"Car": sampler.prepare.filter_by_min_points.Car}


@pytest.mark.parametrize(
    "name",
    [
        "dynamic_voxelization/pointpillars_dv_secfpn_8xb6-160e_kitti-3d-car.py",
        "parta2/parta2_hv_secfpn_8xb2-cyclic-80e_kitti-3d-car.py",
        "pv_rcnn/pv_rcnn_8xb2-80e_kitti-3d-3class.py",
        "3dssd/3dssd_4xb4_kitti-3d-car.py",
        "sassd/sassd_8xb6-80e_kitti-3d-3class.py",
    ],
)
def test_a_stock_model_takes_a_step_and_predicts(project, tmp_path, monkeypatch, name):
    monkeypatch.chdir(project)
    config = Config.fromfile(STOCK / "configs" / name)
    config.train_dataloader.batch_size = config.test_dataloader.batch_size = 1
    config.update(work_dir=str(tmp_path), randomness={"seed": 0})
    sample_only_cars(config)
    runner = Runner.from_cfg(config)
    model, optimizer = runner.model, runner.build_optim_wrapper(config.optim_wrapper)
    before = torch.nn.utils.parameters_to_vector(model.parameters())

    losses = model.train().train_step(next(iter(runner.train_dataloader)), optimizer)
    after = torch.nn.utils.parameters_to_vector(model.parameters())
    assert np.isfinite(losses["loss"].item())
    assert after.isfinite().all() and not after.equal(before)

    with torch.no_grad():
        (result,) = model.eval().test_step(next(iter(runner.test_dataloader)))
    boxes = result.pred_instances_3d.bboxes_3d.tensor
    assert len(boxes) > 0 and boxes.isfinite().all()
