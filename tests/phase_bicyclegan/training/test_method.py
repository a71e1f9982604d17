import json
import shutil

import numpy as np
import pytest
import torch
from helpers import QUICK, config, provenance, save, smooth_phase, voxels, wrap
from monai.bundle import ConfigWorkflow

import mrsynth
from mrsynth.training.stage import Method
from phase_bicyclegan.scripts.networks import FieldGenerator
from phase_bicyclegan.scripts.pairs import find_pairs
from phase_bicyclegan.scripts.reference import ReferenceGenerator
from phase_bicyclegan.scripts.training.slices import Slices

NARROW_REFERENCE = {f"{network}_def#width": 4 for network in ("network", "encoder", "discriminator")}
UPDATED = {
    "adversarial_encoded": {"generator", "encoder"},
    "reconstruction": {"generator", "encoder"},
    "kl": {"encoder"},
    "adversarial_random": {"generator"},
    "steepness": {"generator"},
    "latent": {"generator"},
    "discriminators": {"discriminators"},
}


@pytest.mark.parametrize(("overlays", "settings"), [([], QUICK["phase"]), (["paper"], NARROW_REFERENCE)])
def test_each_loss_updates_its_own_networks(data, overlays, settings):
    files = [str(config("phase", name)) for name in ("train", *overlays)]
    workflow = ConfigWorkflow(files, logging_file=False, dataset_dir=str(data["phase"]), **settings)
    workflow.initialize()
    method: Method = workflow.parser.get_parsed_content("train#method")
    terms = method.losses(workflow.train_dataset.draw(0))
    names, weights = zip(*method.named_parameters(), strict=True)
    for term, expected in UPDATED.items():
        gradients = torch.autograd.grad(terms[term], weights, retain_graph=True, materialize_grads=True)
        reached = {name.split(".")[0] for name, gradient in zip(names, gradients, strict=True) if gradient.any()}
        assert reached == expected, term
    torch.testing.assert_close(terms["loss"], sum(method.weights[term] * terms[term] for term in UPDATED))
    stepped = [weight for optimizer in method.stages()[0].optimizers for weight in optimizer.param_groups[0]["params"]]
    assert sorted(map(id, stepped)) == sorted(map(id, weights))


@pytest.mark.parametrize("latent", [2, 8, 256])
def test_the_latent_size_is_a_setting_that_the_run_keeps(data, head, tmp_path, latent, caplog):
    run = mrsynth.train("phase", data["phase"], tmp_path, latent=latent, anatomy="head", **QUICK["phase"])
    assert json.loads((run / "configs/inference.json").read_text())["network_def"]["latent"] == latent
    record = provenance(mrsynth.sample_phase(head["t1"], 1, model=run)[0])
    assert (record["trained_anatomy"], record["trained_echo_times_ms"]) == ("head", [5.0])
    assert "z has almost no effect" not in caplog.text


def test_training_says_when_z_has_no_effect(data, tmp_path, monkeypatch, caplog):
    draw = FieldGenerator.draw
    monkeypatch.setattr(FieldGenerator, "draw", lambda self, magnitude, z, given: draw(self, magnitude, 0 * z, given))
    mrsynth.train("phase", data["phase"], tmp_path, **QUICK["phase"] | {"epochs": 1})
    assert caplog.text.count("z has almost no effect") == 1


def test_the_reference_networks_train_and_sample(data, oblique, tmp_path):
    run = mrsynth.train(
        "phase", data["phase"], tmp_path, overlays=["paper"], epochs=1, epoch_steps=2, **NARROW_REFERENCE
    )
    first, second = mrsynth.sample_phase(oblique["t1"], 2, model=run)
    assert first.shape == voxels(oblique["t1"]).shape
    assert abs(voxels(first)).max() <= torch.pi
    assert (voxels(first) != voxels(second)).any()


def test_the_reference_generator_has_its_published_size():
    with torch.device("meta"):
        assert 54e6 < sum(weight.numel() for weight in ReferenceGenerator(8).parameters()) < 55e6


def test_a_model_draws_only_the_sequences_that_it_learnt(runs, head):
    records = [provenance(image) for image in mrsynth.sample_phase(head["t1"], 2, model=runs["phase"])]
    assert {(record["sequence"], record["sequence_from"]) for record in records} == {("gradient-echo", "model")}
    with pytest.raises(mrsynth.MrsynthError, match="never learnt a spin-echo"):
        mrsynth.sample_phase(head["t1"], 1, model=runs["phase"], sequence="spin-echo")


@pytest.mark.parametrize(("stated", "usual"), [(slice(None), 1.5), (slice(1, None), 3)])
def test_a_scan_without_a_field_strength_is_later_drawn_as_it_was_trained(data, tmp_path, stated, usual):
    shutil.copytree(data["phase"], tmp_path / "data")
    for sidecar in sorted(tmp_path.glob("data/**/*.json"))[stated]:
        sidecar.write_text(json.dumps({"MagneticFieldStrength": 1.5}))
    assert Slices(find_pairs(tmp_path / "data"), 64, None, tmp_path, 1).facts()["usual_field_strength"] == usual


def test_shares_weight_the_people_of_each_folder(data, tmp_path):
    pairs = find_pairs(data["phase"])
    assert Slices(pairs, 64, None, tmp_path, 1, shares={"train": 1, "val": 3}).chances.tolist() == [0.125, 0.125, 0.75]
    with pytest.raises(mrsynth.MrsynthError, match="in none of the folders"):
        Slices(pairs, 64, None, tmp_path, 1, shares={"train": 1}).draw(0)


def test_training_learns_a_field_that_follows_the_anatomy(head, tmp_path):
    """The measured phase is 0.6 rad higher in bright tissue, on top of a smooth field."""
    magnitude = voxels(head["t2"])
    bright = magnitude > np.percentile(magnitude[magnitude > 0], 70)
    save(tmp_path / "data/a_mag.nii", magnitude, head["t2"].affine)
    save(tmp_path / "data/a_phase.nii", wrap(smooth_phase(magnitude.shape) + 0.6 * bright), head["t2"].affine)

    def step_into_bright_tissue(steps):
        settings = QUICK["phase"] | {"epochs": 1, "epoch_steps": steps, "sequence": "gradient-echo"}
        run = mrsynth.train("phase", tmp_path / "data", tmp_path / str(steps), learning_rate=0.01, **settings)
        samples = np.stack([voxels(phase) for phase in mrsynth.sample_phase(head["t2"], 4, model=run)])
        direction = np.diff(bright.astype(int), axis=0) * (magnitude[1:] > 0) * (magnitude[:-1] > 0)
        return (wrap(np.diff(samples, axis=1)) * direction)[:, direction != 0].mean()

    assert abs(step_into_bright_tissue(2)) < 0.08
    assert 0.15 < step_into_bright_tissue(120) < 0.8
