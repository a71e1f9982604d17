import json
import subprocess
import sys
from copy import deepcopy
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


def test_a_step_back_from_the_true_image_keeps_the_forward_process(architectures):
    from contrast_study.architectures.diffusion import Diffusion

    process, clean = Diffusion(4), torch.full([4, 1, 200, 200], 0.7)
    time = torch.arange(1, 5)
    earlier = process.stepped_back(process.noised(clean, 0 * time, time), clean, time)
    kept = torch.tensor([np.exp(-0.1 * t - 9.95 * t**2) for t in (0, 0.25, 0.5, 0.75)]).float()
    torch.testing.assert_close(earlier.mean((1, 2, 3)), 0.7 * kept.sqrt(), rtol=0, atol=0.02)
    torch.testing.assert_close(earlier.var((1, 2, 3)), 1 - kept, rtol=0, atol=0.02)


def test_adadiff_adapts_a_copy_of_its_prior_to_the_sources(architectures):
    network, sources, time = architectures.AdaDiff(2, 4), torch.rand(1, 2, 16, 16), torch.tensor([1])
    image, before = torch.rand(1, 3, 16, 16), deepcopy(network.state_dict())

    def error(prior):
        torch.manual_seed(0)
        return (prior(image, time)[:, :2] - sources).abs().mean()

    with torch.inference_mode():
        assert error(network._adapted(image, time, sources)) < error(network.denoiser)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


def test_dice_is_twice_the_overlap_over_both_sizes_in_each_region(architectures):
    from contrast_study.segmenter import Segmenter

    segmenter, image, labels = Segmenter(), torch.zeros(4, 5, 8, 8), torch.zeros(5, 8, 8)
    segmenter.forward = lambda slices: slices[:, :3, 1] - 0.5
    image[:2, :, :4], labels[:, 3], labels[:, 4] = 1, 1, 2
    assert segmenter.dice(image, labels) == pytest.approx([2 * 1 / (4 + 2), 2 * 1 / (4 + 1), 1])


def test_the_share_that_synthesis_recovers_is_of_what_a_blank_loses(architectures):
    import tumour_dice

    kinds = {"blank": [0.1, 0.2, 0.6], "copied": [0.5] * 3, "synthetic": [0.7, 0.7, 0.7]}
    result = {f"{name} {kind}": dice for name in tumour_dice.CONTRASTS for kind, dice in kinds.items()}
    assert {row["Recovered"] for row in tumour_dice.table([result | {"acquired": [0.8] * 3}])} == {"80%"}


def test_the_commands_report_what_their_models_score_and_skip_finished_rows(tmp_path):
    for seed, split in enumerate(["train", "val", "test"]):
        for name, image in simulate_head(seed, voxel=3, contrasts=["t1", "t1ce", "t2", "flair", "seg"]).items():
            save(tmp_path / f"data/{split}/s{seed}_{name}.nii", voxels(image)[:, :, 28:37], np.diag([3, 3, 3, 1]))

    def run(tool, *options):
        command = [sys.executable, TOOLS / tool, "data", *options]
        lines = subprocess.check_output(command, cwd=tmp_path, text=True).strip().splitlines()
        last = max(number for number, line in enumerate(lines) if "---" in line) - 1
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines[last:])
        return {row[0]: dict(zip(header, row, strict=True)) for row in rows}

    def psnr_of(study, model):
        """Computed here, from the model's own output."""
        run, acquired = tmp_path / study / "t1 to t2/models" / model, voxels(tmp_path / "data/test/s2_t2.nii")
        made = voxels(mrsynth.synthesize_contrast({"t1": tmp_path / "data/test/s2_t1.nii"}, "t2", model=run))
        made, acquired = made[acquired > 0], acquired[acquired > 0]
        error = made * (made @ acquired) / (made @ made) - acquired
        return 20 * np.log10(np.percentile(acquired, 99.5) / np.sqrt(np.mean(error**2)))

    compare = "compare_baselines.py", "--out=study", "--sources=t1", "--minutes=0.002"
    baselines, ours = run(*compare), psnr_of("study", "mrsynth")
    assert list(baselines) == ["cubic", "pix2pix", "MM-Syns", "Hi-Net", "ResViT", "SynDiff", "AdaDiff", "mrsynth"]
    assert float(baselines["mrsynth"]["Brain PSNR"]) == pytest.approx(ours, abs=0.02)
    lead = ours - float(baselines["cubic"]["Brain PSNR"])
    assert float(baselines["cubic"]["Our lead, dB"]) == pytest.approx(lead, abs=0.03)
    assert run(*compare) == baselines  # The seconds would differ if they were measured again.

    ablation = run("ablate_matching.py", "--out=sweep", "--sources=t1", "--seeds=1", "--steps=2", "--batch=2")
    on_val = {path.stem: json.loads(path.read_bytes())[-1]["psnr"] for path in tmp_path.glob("sweep/*/curves/[pd]*")}
    first, best = ablation
    assert (first, len(on_val), on_val[f"{best} seed0"]) == ("none", 5, max(on_val.values()))
    for name, row in ablation.items():
        settings = read_config(tmp_path / f"sweep/t1 to t2/models/{name} seed0", "train")
        assert (settings["matching"] == "none", settings["matching_grid"] == 6) == (name == "none", "dense" in name)
        assert float(row["Brain PSNR by seed"]) == pytest.approx(psnr_of("sweep", f"{name} seed0"), abs=0.02)
    assert list(run("tumour_dice.py", "--out=dice", "--steps=2")) == ["t1", "t1ce", "t2", "flair"]
