import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import save, voxels

from mrsynth.api.demo.head import simulate_head

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.fixture
def architectures(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    from contrast_study import architectures

    return architectures


def test_the_rivals_have_their_published_sizes(architectures):
    with torch.device("meta"):
        networks = {54.4e6: architectures.ConditionalGan(2, 64, 8), 3.9e6: architectures.HiNet(2, 32)}
    for published, network in networks.items():
        assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(published, rel=0.04)


def test_the_cubic_recovers_a_cubic(architectures):
    sources, cubic = torch.rand(4, 2, 9, 9) + 0.1, architectures.Cubic(2)
    target = 1 + sources[:, :1] ** 3 - 0.5 * sources.prod(1, keepdim=True)
    assert cubic.loss(sources, target, cubic.judge()) < 1e-8


def test_the_commands_share_their_models_and_skip_finished_rows(tmp_path):
    for seed, split in enumerate(["train", "val", "test"]):
        for name, image in simulate_head(seed, voxel=3, contrasts=["t1", "t2", "seg"]).items():
            save(tmp_path / f"data/{split}/s{seed}_{name}.nii", voxels(image)[:, :, 28:37], np.diag([3, 3, 3, 1]))

    def run(tool, *options):
        command = [sys.executable, TOOLS / tool, "data", "--out=study", "--sources=t1", "--minutes=0.002", *options]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    table = run("compare_baselines.py")
    assert [line.split()[1] for line in table.split("\n")[2:7]] == ["cubic", "pix2pix", "MM-Syns", "Hi-Net", "mrsynth"]
    assert (tmp_path / "study/curves.png").exists()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("study/*/[mr]o*s/**/*")}
    print(table, run("ablate_matching.py", "--seeds=1"), run("tumour_dice.py", "--steps=2"))
    assert 0
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    shutil.rmtree(tmp_path / "study")  # pix2pix's weights are large
