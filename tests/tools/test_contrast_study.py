import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import save, voxels

import mrsynth
from mrsynth.api.demo.head import simulate_head
from mrsynth.runs.folder import read_config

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


def test_dice_is_twice_the_overlap_over_both_sizes(architectures):
    from contrast_study.segmenter import Segmenter

    segmenter, both = Segmenter(), torch.zeros(2, 5, 8, 8)
    segmenter.forward = lambda slices: slices[:, 1:2] - 0.5
    both[0, :, :4], both[1, :, 3:5] = 1, 1
    assert segmenter.dice(both) == pytest.approx(2 * 1 / (4 + 2))


def test_the_commands_share_their_models_and_skip_finished_rows(tmp_path):
    for seed, split in enumerate(["train", "val", "test"]):
        for name, image in simulate_head(seed, voxel=3, contrasts=["t1", "t2", "seg"]).items():
            save(tmp_path / f"data/{split}/s{seed}_{name}.nii", voxels(image)[:, :, 28:37], np.diag([3, 3, 3, 1]))

    def run(tool, *options):
        command = [sys.executable, TOOLS / tool, "data", "--out=study", "--sources=t1", "--minutes=0.002", *options]
        lines = subprocess.check_output(command, cwd=tmp_path, text=True).strip().splitlines()
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        return {row[0].split()[0]: dict(zip(header, row, strict=True)) for row in rows}

    def psnr_of(model):
        """Computed here, from the model's own output."""
        run, acquired = tmp_path / "study/t1 to t2/models" / model, voxels(tmp_path / "data/test/s2_t2.nii")
        made = voxels(mrsynth.synthesize_contrast({"t1": tmp_path / "data/test/s2_t1.nii"}, "t2", model=run))
        made, acquired = made[acquired > 0], acquired[acquired > 0]
        error = made * (made @ acquired) / (made @ made) - acquired
        return 20 * np.log10(np.percentile(acquired, 99.5) / np.sqrt(np.mean(error**2)))

    baselines = run("compare_baselines.py")
    assert list(baselines) == ["cubic", "pix2pix", "MM-Syns", "Hi-Net", "mrsynth"]
    assert float(baselines["mrsynth"]["Brain PSNR"]) == pytest.approx(psnr_of("double seed0"), abs=0.02)
    lead = psnr_of("double seed0") - float(baselines["cubic"]["Brain PSNR"])
    assert float(baselines["cubic"]["Our lead, dB"]) == pytest.approx(lead, abs=0.03)
    assert (tmp_path / "study/curves.png").exists()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("study/*/[mr]o*s/**/*")}
    ablation, dice = run("ablate_matching.py", "--seeds=1"), run("tumour_dice.py", "--steps=2")
    for matching, row in ablation.items():
        settings = read_config(tmp_path / f"study/t1 to t2/models/{matching} seed0", "train")
        assert (settings["matching"], float(row["Mean"])) == (
            matching,
            pytest.approx(psnr_of(f"{matching} seed0"), abs=0.02),
        )
    assert (list(ablation), list(dice)) == (["none", "single", "double", "printed"], ["acquired", *baselines])
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    shutil.rmtree(tmp_path / "study")  # pix2pix's weights are large
