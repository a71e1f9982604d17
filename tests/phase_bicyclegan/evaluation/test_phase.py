import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import command_line, voxels
from scipy.stats import wasserstein_distance

import mrsynth
from mrsynth import MrsynthError
from mrsynth.evaluation import fid
from mrsynth.imaging.physics import steps, wrap
from mrsynth.nn import batching
from phase_bicyclegan.scripts.evaluation.statistics import compare, describe, interior
from phase_bicyclegan.scripts.training.losses import diversity


def test_a_vortex_is_one_residue_and_a_ramp_has_its_slope():
    rows, columns = torch.meshgrid(torch.arange(12.0), torch.arange(12.0), indexing="ij")
    tissue = interior(torch.ones(1, 12, 12))
    assert describe(torch.atan2(rows - 5.5, columns - 5.5)[None], tissue)[0]["residues"] == pytest.approx(10)
    ramp = describe((0.9 * rows + 1.2 * columns)[None] % (2 * torch.pi), tissue)[0]
    assert ramp == pytest.approx({"residues": 0, "step": 1.5, "roughness": 0}, abs=1e-5)


def test_the_report_keeps_names_as_text_and_needs_no_fid(data, tmp_path):
    shutil.copytree(data["phase"] / "val/sub-c", tmp_path / "data/=1+<b>x")
    result = command_line("evaluate", "phase", "data", "--out", "report", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "report/report.html").read_text()
    assert page.count("<img") == 7
    assert "=1+&lt;b&gt;x" in page
    assert "<b>x" not in page
    assert "not a held-out split" in page
    scan, mean = csv.DictReader((tmp_path / "report/scores.csv").read_text().splitlines())
    assert scan["scan"].startswith("'=1+")
    assert float(mean["diversity"]) == float(scan["diversity"]) > 0.5
    with pytest.raises(MrsynthError, match="--overwrite"):
        mrsynth.evaluate_phase(tmp_path / "data", tmp_path / "report")


def test_fid_names_its_extractor_and_counts_its_pools(data, tmp_path, monkeypatch):
    class MeanColours:
        name = "mean colours"

        def __init__(self, *_):
            pass

        def __call__(self, pictures):
            return torch.from_numpy(pictures).float().mean((1, 2))

    monkeypatch.setattr(fid, "Inception", MeanColours)
    scores = mrsynth.evaluate_phase(data["phase"], tmp_path, split="val")
    assert [scores[f"fid_{pool}_images"] for pool in ("measured", "encoded", "random")] == [12, 12, 48]
    assert scores["fid_encoded"] != scores["fid_random"]
    assert "<td>mean colours</td>" in (tmp_path / "report.html").read_text()


@pytest.mark.realdata
def test_the_statistics_agree_with_the_independent_scorer(real_data, tmp_path):
    magnitude, phase = sorted(real_data.glob("abdomen_phase/val/*/*echo-1*.nii.gz"))
    samples = [Path(image.get_filename()) for image in mrsynth.sample_phase(magnitude, 4, out=tmp_path)]
    scorer = real_data.parent / "tools/score_phase.py"
    theirs = json.loads(subprocess.check_output([sys.executable, scorer, magnitude, phase, *samples]))
    image, milliradians, *random = (torch.tensor(voxels(path)).movedim(2, 0) for path in (magnitude, phase, *samples))
    ours = compare(milliradians / 1000, random[0], random, interior(image / image.quantile(0.99)))
    for name in ("residues", "roughness", "gradient_w1", "diversity"):
        assert ours[name] == pytest.approx(theirs[name], abs=0.001)


def test_figures_that_are_taken_in_slabs_are_those_of_the_whole_volume(monkeypatch):
    measured, encoded, *random = torch.randn(6, 9, 12, 14).cumsum(2) / torch.arange(1, 7)[:, None, None, None]
    tissue = interior(torch.rand(9, 12, 14) + 0.12)
    monkeypatch.setitem(batching.PIXELS_PER_BATCH, "cpu", 200)
    scores = compare(measured, encoded, random, tissue)
    lengths = [(wrap(steps(phase[:, None])).norm(dim=1)[tissue] + 1e-3).log10() for phase in (measured, *random)]
    assert scores["gradient_w1"] == pytest.approx(wasserstein_distance(lengths[0], torch.cat(lengths[1:])), abs=1e-4)
    whole = diversity(encoded[:, None], measured[:, None], tissue[:, None].float())
    assert scores["encoded_error"] == pytest.approx(float(whole), abs=1e-4)
