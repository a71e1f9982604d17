"""Runs and checkpoints as each earlier release wrote them, from the `data` fixture with the `QUICK` settings."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, save, voxels, wrap
from monai.bundle import ConfigWorkflow

import mrsynth


@pytest.fixture(params=["format1", "format2", "format3", "format4"])
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/{request.param}.zip", tmp_path)
    return tmp_path


def format_of(stored):
    return json.loads((stored / "contrast/configs/metadata.json").read_text())["format_version"]


def test_a_run_gives_what_it_gave_and_takes_later_settings(kind, stored, head):
    options = {"model": stored / kind, "precision": "float32", "force": True, "format": "nifti"}
    if kind == "contrast":
        made = mrsynth.synthesize_contrast({"t1": head["t1"]}, "t2", **options)
    else:
        (made,) = mrsynth.sample_phase(head["t1"], 1, **options)
    assert np.abs(wrap(voxels(made)[::4, ::4, ::4] - np.load(stored / "expected.npz")[kind])).max() < 1e-3

    shutil.unpack_archive(mrsynth.pack(stored / kind, stored, name="upgraded"), stored)
    scan = str(save(stored / "t1.nii", voxels(head["t1"]), head["t1"].affine))
    settings = {"inputs#t1": scan, "target": "t2"} if kind == "contrast" else {"magnitude": scan, "samples": 1}
    path = str(stored / "upgraded/configs/inference.json")
    workflow = ConfigWorkflow(path, logging_file=False, output_dir=None, precision="float32", **settings)
    workflow.initialize()
    np.testing.assert_allclose(voxels(workflow.run()[0][0]), voxels(made), atol=1e-4)


def test_a_run_can_be_evaluated_fine_tuned_and_packed(kind, stored, data):
    evaluate = mrsynth.evaluate_contrast if kind == "contrast" else mrsynth.evaluate_phase
    evaluate(data[kind], stored, model=stored / kind, split="val")
    has_record = (stored / kind / "models/trained_on.json").exists()
    assert (",unknown," in (stored / "scores.csv").read_text()) != has_record
    run = mrsynth.train(kind, data[kind], stored / "tuned", pretrained=stored / kind, **QUICK[kind])
    assert "fine_tuned_from" in (run / "docs/README.md").read_text()
    assert mrsynth.pack(stored / kind, stored).name == f"{kind}_v0.{format_of(stored)}.0.zip"


def test_a_run_makes_kspace_with_the_noise_that_it_had_even_once_it_is_packed(stored, head):
    shutil.unpack_archive(mrsynth.pack(stored / "phase", stored, name="upgraded"), stored)
    before, after = (
        mrsynth.simulate_kspace(head["t1"], 1, coils=2, model=stored / name)[0] for name in ("phase", "upgraded")
    )
    assert torch.equal(before.kspace, after.kspace)
    noise = before.record["snr_from"], before.record["noise_covariance"]
    assert (noise == ("setting", "white")) == (format_of(stored) < 4)


def test_a_checkpoint_resumes_with_its_own_network(stored, data):
    kept = torch.load(stored / "unfinished/checkpoint.pt")["method"]
    settings = {key: value for key, value in QUICK["contrast"].items() if "#" not in key or format_of(stored) > 3}
    run = mrsynth.train("contrast", data["contrast"], stored / "unfinished", resume=True, **settings)
    resumed, unbroken = (torch.load(folder / "models/model.pt") for folder in (run, stored / "contrast"))
    # Later releases draw other patches, so the last three steps differ, each by at most about the learning rate.
    assert max((resumed[name] - weight).abs().max() for name, weight in unbroken.items()) < 5e-3
    assert not any(torch.equal(resumed[name], kept[f"network.{name}"]) for name in unbroken)
    assert json.loads((run / "configs/metadata.json").read_text())["training"]["steps"] == 6


@pytest.mark.parametrize("pretrained", [None, "shipped"])
def test_a_phase_checkpoint_resumes_with_its_own_networks_and_echo_times(data, head, tmp_path, pretrained):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/phase_checkpoint3.zip", tmp_path / "run")
    kept = torch.load(tmp_path / "run/checkpoint.pt")["method"]
    scans = shutil.copytree(data["phase"], tmp_path / "scans")
    for sidecar in scans.rglob("*.json"):  # Earlier releases counted a spin echo's time like any other.
        sidecar.write_text('{"EchoTime": 0.005, "ScanningSequence": "SE"}')
    settings = {key: value for key, value in QUICK["phase"].items() if key != "network_def#widths"}
    run = mrsynth.train("phase", scans, tmp_path / "run", resume=True, pretrained=pretrained, **settings)
    resumed = torch.load(run / "models/model.pt")
    changes = torch.cat([(weight - kept[f"generator.{name}"]).flatten() for name, weight in resumed.items()])
    assert 0 < changes.abs().max() < 0.01
    training = json.loads((run / "configs/metadata.json").read_text())["training"]
    assert (training["steps"], training["trained_echo_times"]) == (6, [5])
    assert np.isfinite(voxels(mrsynth.sample_phase(head["t1"], 1, model=run)[0])).all()


@pytest.mark.parametrize("stored", ["format3"], indirect=True)
def test_a_run_without_uncertainty_says_so(stored, head):
    with pytest.raises(mrsynth.MrsynthError, match="has not learnt its uncertainty"):
        mrsynth.synthesize_contrast({"t1": head["t1"]}, "t2", model=stored / "contrast", uncertainty=True)
