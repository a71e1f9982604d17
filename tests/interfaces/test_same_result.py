"""The config, the command line and Python, each from an unrelated folder."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import QUICK, command_line, config, monai_run, provenance, voxels, wrap

import mrsynth
from mrsynth.runs.saved import model_id


def succeeds(result):
    assert result.returncode == 0, result.stderr


def inference_settings(kind, oblique):
    if kind == "contrast":
        return {"inputs#t1": oblique["t1"], "target": "t2"}
    return {"magnitude": oblique["t1"], "samples": 1}


def assert_same_on_grid(images, source):
    for image in images:
        assert image.shape == source.shape
        assert image.get_data_dtype() == np.float32
        np.testing.assert_allclose(image.affine, source.affine, atol=1e-5)
        np.testing.assert_allclose(voxels(image), voxels(images[0]), atol=1e-4 * voxels(images[0]).max())


def test_contrast(oblique, tmp_path):
    sources = {name: oblique[name] for name in ("t1ce", "flair")}
    settings = {f"inputs#{name}": path for name, path in sources.items()} | {"target": "t2"}
    succeeds(monai_run("inference", config("contrast", "inference"), settings, tmp_path))
    inputs = [f"--input={name}={path}" for name, path in sources.items()]
    succeeds(command_line("contrast", *inputs, "--target", "t2", "--out", "$cli @é%.nii", cwd=tmp_path))
    images = [nib.load(tmp_path / name) for name in ("synthetic/t2.nii.gz", "$cli @é%.nii")]
    images.append(mrsynth.synthesize_contrast(sources, "t2"))
    images.append(mrsynth.synthesize_contrast({name: nib.load(path) for name, path in sources.items()}, "t2"))
    assert_same_on_grid(images, nib.load(oblique["t1ce"]))
    np.testing.assert_array_equal(voxels(images[0])[voxels(oblique["t1ce"]) > 0] > 0, True)


def test_phase(oblique, tmp_path):
    settings = {"magnitude": oblique["t1"], "samples": 2, "seed": 7}
    succeeds(monai_run("inference", config("phase", "inference"), settings, tmp_path))
    succeeds(command_line("phase", oblique["t1"], "--samples", 2, "--seed", 7, "--out", "cli", cwd=tmp_path))
    source = nib.load(oblique["t1"])
    images = [nib.load(tmp_path / folder / "t1_phase-1.nii.gz") for folder in ("synthetic", "cli")]
    images += [mrsynth.sample_phase(given, 2, seed=7)[1] for given in (oblique["t1"], source)]
    assert_same_on_grid(images, source)
    assert images[0].header["descrip"].item().endswith(b"seed 7")


def test_training_and_its_run_moved_elsewhere(kind, data, runs, oblique, synthesize, tmp_path):
    settings = QUICK[kind] | {"dataset_dir": data[kind], "output_dir": "config"}
    succeeds(monai_run("training", config(kind, "train"), settings, tmp_path))
    assignments = [f"--set={key}={value}" for key, value in QUICK[kind].items()]
    succeeds(command_line("train", kind, data[kind], "--out", "cli", *assignments, cwd=tmp_path))
    trained = [torch.load(run / "models/model.pt") for run in (tmp_path / "config", tmp_path / "cli", runs[kind])]
    torch.testing.assert_close(trained[0], trained[2])
    torch.testing.assert_close(trained[1], trained[2])

    # The folder that it runs from is itself a bundle, with other weights.
    moved = shutil.move(tmp_path / "config", tmp_path / "else where")
    decoy = shutil.copytree(config(kind, "train").parents[1], tmp_path / "decoy")
    succeeds(monai_run("inference", moved / "configs/inference.json", inference_settings(kind, oblique), decoy))
    (made,) = map(nib.load, (decoy / "synthetic").iterdir())
    assert provenance(made)["model"] == model_id(moved) != model_id(decoy)
    np.testing.assert_allclose(voxels(made), voxels(synthesize(model=moved)), atol=1e-4)

    if kind == "phase":  # Both kinds find their weights by the same code.
        return
    (moved / "models/model.pt").unlink()
    result = monai_run("inference", moved / "configs/inference.json", inference_settings(kind, oblique), decoy)
    assert result.returncode != 0
    assert "else where/models/model.pt does not exist" in result.stderr


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"precision": "bfloat16"}, 0.03),
        pytest.param({"device": "cuda", "precision": "float32"}, 0.005, marks=pytest.mark.gpu),
        pytest.param({"device": "cuda"}, 0.03, marks=pytest.mark.gpu),
    ],
)
def test_other_hardware_paths_agree_with_float32_on_the_cpu(synthesize, oblique, settings, tolerance):
    difference = voxels(synthesize(**{"device": "cpu"} | settings)) - voxels(
        synthesize(device="cpu", precision="float32")
    )
    assert np.abs(wrap(difference))[voxels(oblique["t1"]) > 0].mean() < tolerance
