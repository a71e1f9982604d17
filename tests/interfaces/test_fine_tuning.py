import json
import shutil

import numpy as np
import pytest
import torch
from helpers import QUICK, relative_error, save, voxels

import mrsynth
from contrastive_synthesis.scripts.networks import SynthesisNetwork
from contrastive_synthesis.scripts.tasks import Task
from mrsynth import MrsynthError
from mrsynth.api.demo.head import simulate_head
from mrsynth.api.shipped import shipped_bundle
from mrsynth.runs.records import TrainingRecord

FEW_STEPS = {"epochs": 1, "epoch_steps": 2, "batch_size": 2}


def test_a_network_for_other_contrasts_keeps_what_it_knew():
    old = SynthesisNetwork(["a", "c", "d"], 3, [4, 4])
    for weight in old.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    new, (a, d, none) = SynthesisNetwork(["a", "b", "d"], 3, [4, 4]), torch.rand(3, 2, 3, 9, 9)
    new.inherit(old)
    image = torch.cat([a, 0 * none, d], 1)
    torch.testing.assert_close(new(image)[:, ::2], old(image)[:, ::2])
    torch.testing.assert_close(new(image)[:, 1], old(image).mean(1))


def test_training_starts_from_the_shipped_weights_and_remembers_their_subjects(kind, data, tmp_path):
    run = mrsynth.train(kind, data[kind], tmp_path, pretrained="shipped", learning_rate=1e-7, **FEW_STEPS)
    for path in shipped_bundle(kind).glob("models/*.pt"):
        tuned = torch.load(run / "models" / path.name)
        for name, weight in torch.load(path).items():
            torch.testing.assert_close(tuned[name], weight, rtol=0, atol=5e-3 if "uncertainty" in name else 1e-5)
    assert set(TrainingRecord.read(run).scans) > set(TrainingRecord.read(shipped_bundle(kind)).scans)
    assert json.loads((run / "configs/train.json").read_text())["pretrained"] is None
    assert kind == "phase" or json.loads((run / "configs/inference.json").read_text())["pixel"] == 1


def test_the_architecture_is_the_origins(kind, data, runs, tmp_path):
    run = mrsynth.train(kind, data[kind], tmp_path / "run", pretrained=runs[kind], **FEW_STEPS)
    assert json.loads((run / "configs/inference.json").read_text())["network_def"]["widths"] == [8, 8]
    with pytest.raises(MrsynthError, match="network_def comes from the model"):
        mrsynth.train(kind, data[kind], tmp_path / "other", pretrained="shipped", **QUICK[kind])
    with pytest.raises(MrsynthError, match="is the model to start from"):
        mrsynth.train(kind, data[kind], run, pretrained=run, overwrite=True)


def test_a_contrast_that_the_model_never_saw_is_learnt_sooner_than_from_nothing(tmp_path):
    for seed, split in enumerate(["train", "test"]):
        for name, image in simulate_head(seed, voxel=2, contrasts=["t1", "pd"]).items():
            save(tmp_path / f"data/{split}/s{seed}_{name}.nii", voxels(image)[:, :, 40:52], np.diag([1.1, 1.1, 2, 1]))
    psnrs = []
    for origin in (None, "shipped"):
        settings = {"epochs": 1, "epoch_steps": 15, "batch_size": 4, "patch_size": 48, "sources": "pd", "target": "t1"}
        run = mrsynth.train("contrast", tmp_path / "data", tmp_path / f"from {origin}", pretrained=origin, **settings)
        psnrs.append(mrsynth.evaluate_contrast(tmp_path / "data", run, model=run)["means"][1]["psnr"])
    assert psnrs[1] > psnrs[0]


@pytest.fixture
def without_t1ce(data, tmp_path):
    return shutil.copytree(data["contrast"], tmp_path / "data", ignore=shutil.ignore_patterns("*_t1ce*"))


def test_a_contrast_that_the_data_lacks_is_kept_by_rehearsing(without_t1ce, head, tmp_path, monkeypatch):
    def t1ce(model):
        return mrsynth.synthesize_contrast({"t2": head["t2"]}, "t1ce", model=model)

    def drift(name):
        settings = {"epochs": 1, "epoch_steps": 30, "batch_size": 4, "patch_size": 48, "learning_rate": 5e-4}
        run = mrsynth.train("contrast", without_t1ce, tmp_path / name, pretrained="shipped", **settings)
        return relative_error(t1ce(run), t1ce(None))

    rehearsed = drift("rehearsed")
    monkeypatch.setattr(Task, "lacking_in", lambda *_: [])
    assert rehearsed < 0.8 * drift("plain")


def test_a_model_of_brains_stays_one_when_tuned_on_heads(whole_head, tmp_path):
    for name in ("t1", "t2"):
        save(tmp_path / f"data/a/{name}.nii", voxels(whole_head[name]), whole_head[name].affine)
    for number, (settings, is_stripped) in enumerate([({}, True), ({"strip": False}, False)]):
        run = mrsynth.train(
            "contrast", tmp_path / "data", tmp_path / str(number), pretrained="shipped", **settings, **FEW_STEPS
        )
        assert TrainingRecord.read(run).stripped == is_stripped


def test_a_run_that_is_worse_than_its_origin_says_so(data, tmp_path, caplog):
    for name, rate, is_worse in (("gentle", 1e-7, False), ("wrecked", 0.02, True)):
        settings = FEW_STEPS | {"learning_rate": rate, "epoch_steps": 4, "patch_size": 48}
        run = mrsynth.train("contrast", data["contrast"], tmp_path / name, pretrained="shipped", **settings)
        assert ("worse than its origin" in caplog.text) == is_worse
        assert f"| worse_than_origin | {json.dumps(is_worse)} |" in (run / "docs/README.md").read_text()
