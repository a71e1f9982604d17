import json

import numpy as np
import pytest
import torch
from helpers import QUICK, save, voxels

import mrsynth
from contrastive_synthesis.scripts.networks import SynthesisNetwork
from mrsynth import MrsynthError
from mrsynth.demo.head import simulate_head
from mrsynth.records import TrainingRecord
from mrsynth.shipped import shipped_bundle

FEW_STEPS = {"epochs": 1, "epoch_steps": 2, "batch_size": 2}


def test_a_network_for_other_contrasts_keeps_what_it_knew():
    old = SynthesisNetwork(["a", "c", "d"], 3, [4, 4])
    for weight in old.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    new, (a, d, none) = old.for_contrasts(["a", "b", "d"]), torch.rand(3, 2, 3, 9, 9)
    new.inherit(old)
    image = torch.cat([a, 0 * none, d], 1)
    torch.testing.assert_close(new(image)[:, ::2], old(image)[:, ::2])
    torch.testing.assert_close(new(image)[:, 1], old(image).mean(1))


def test_training_starts_from_the_shipped_weights_and_remembers_their_subjects(kind, data, tmp_path):
    run = mrsynth.train(kind, data[kind], tmp_path, pretrained="shipped", learning_rate=1e-7, **FEW_STEPS)
    for path in shipped_bundle(kind).glob("models/*.pt"):
        torch.testing.assert_close(torch.load(run / "models" / path.name), torch.load(path), atol=1e-5, rtol=0)
    assert set(TrainingRecord.read(run).scans) > set(TrainingRecord.read(shipped_bundle(kind)).scans)
    assert json.loads((run / "configs/train.json").read_text())["pretrained"] is None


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
