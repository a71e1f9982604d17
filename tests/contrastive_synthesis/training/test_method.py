import json
from typing import get_args

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import QUICK, config, save, voxels
from monai.bundle import ConfigWorkflow

import mrsynth
from contrastive_synthesis.scripts.settings import Matching
from mrsynth import MrsynthError


def part(name, data, **settings):
    workflow = ConfigWorkflow(str(config("contrast", "train")), logging_file=False, dataset_dir=str(data), **settings)
    workflow.initialize()
    return [workflow.parser.get_parsed_content(f"train#{key}") for key in name.split()]


@pytest.mark.parametrize("matching", get_args(Matching))
def test_the_first_stage_trains_g_alone_and_the_second_leaves_it_frozen(data, matching):
    method, patches = part("method dataset", data["contrast"], matching=matching, **QUICK["contrast"])
    reached = []
    for stage in method.stages():
        method.zero_grad()
        stage.losses(patches.draw(0))["loss"].backward()
        reached.append({name.split(".")[0] for name, weight in method.named_parameters() if weight.grad is not None})
    assert reached == ([{"network"}] if matching == "none" else [{"encoder"}, {"network", "head"}])


def test_batches_cover_every_subset_and_never_want_a_source(data):
    (patches,) = part("dataset", data["contrast"], batch_size=400, patch_size=16)
    batch = patches.draw(0)
    assert len(batch["given"].unique(dim=0)) == 2**4 - 2
    assert torch.equal(batch["wanted"], ~batch["given"])


def test_the_network_never_sees_its_target(data):
    method, patches = part("method dataset", data["contrast"], **QUICK["contrast"])
    seen, batch = [], patches.draw(0)
    method.network.unet.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    method.synthesis_losses(batch)
    assert not seen[0][:, :-4].unflatten(1, (4, -1))[batch["wanted"]].any()


def test_any_contrasts_are_learnt_by_their_names_and_ct_comes_out_in_hounsfield_units(head, tmp_path):
    inside = voxels(head["t1"]) > 0
    bright = voxels(head["t1"]) > np.median(voxels(head["t1"])[inside])
    scans = {
        "PD": 900.0 * inside - 600 * bright,
        "MRA": voxels(head["t2"]),
        "CT": np.where(inside, 800 * bright, -1000),
    }
    for subject, names in {"a": ["PD", "MRA", "CT"], "b": ["PD", "CT"]}.items():
        for name in names:
            save(tmp_path / "data" / subject / f"{name}.nii", scans[name], head["t1"].affine)
    settings = QUICK["contrast"] | {"epoch_steps": 150, "learning_rate": 0.005, "network_def#widths": [16, 16]}
    run = mrsynth.train("contrast", tmp_path / "data", tmp_path / "run", **settings)

    outputs = json.loads((run / "configs/metadata.json").read_text())["network_data_format"]["outputs"]
    assert outputs["pred"]["channel_def"] == {"0": "ct", "1": "mra", "2": "pd"}
    ct = voxels(mrsynth.synthesize_contrast({"pd": tmp_path / "data/a/PD.nii"}, "ct", model=run))
    assert np.median(ct[~inside]) == -1000
    assert np.median(ct[bright]) == pytest.approx(800, abs=200)
    assert np.median(ct[inside & ~bright]) == pytest.approx(0, abs=200)
    made = mrsynth.synthesize_contrast({"pd": tmp_path / "data/a/PD.nii"}, "ct", model=run, uncertainty=True)
    assert np.mean(np.abs(ct - scans["CT"])[inside] < 1.645 * voxels(made.extra["sd"])[inside]) > 0.7
    assert np.median(voxels(made.extra["sd"])[inside]) < 300


def test_the_papers_setting_makes_one_target_from_two_sources(data, head, tmp_path):
    run = mrsynth.train("contrast", data["contrast"], tmp_path, overlays=["paper"], **QUICK["contrast"])
    network = json.loads((run / "configs/inference.json").read_text())["network_def"]
    assert (network["contrasts"], network["slices"]) == (["flair", "t1ce", "t2"], 1)
    again = mrsynth.train("contrast", data["contrast"], tmp_path / "again", overlays=[run / "configs/train.json"])
    assert (again / "models/model.pt").read_bytes() == (run / "models/model.pt").read_bytes()
    made = mrsynth.synthesize_contrast({"t1ce": head["t1ce"], "flair": head["flair"]}, model=run)
    assert isinstance(made, nib.Nifti1Image)
    assert made.shape == head["t2"].shape
    with pytest.raises(MrsynthError, match="trained on the sources t1ce, flair"):
        mrsynth.synthesize_contrast({"flair": head["flair"]}, "t2", model=run)


@pytest.mark.parametrize(("setting", "choices"), [("matching", "'none', 'single', 'double'"), ("blend", "boolean")])
def test_an_unknown_choice_is_refused(data, tmp_path, setting, choices):
    with pytest.raises(MrsynthError, match=choices):
        mrsynth.train("contrast", data["contrast"], tmp_path, **{setting: "triple"})
