import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import voxels

import mrsynth
from mrsynth import MrsynthError
from mrsynth.io.files import write_json
from mrsynth.runs.folder import config_path, read_config


class Code:
    def __init__(self, witness):
        self.witness = witness

    def __reduce__(self):
        return Path.touch, (self.witness,)


@pytest.fixture
def model(kind, runs, tmp_path):
    return shutil.copytree(runs[kind], tmp_path / "model")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda weights: {"model": weights}, "do not fit"),
        (lambda weights: dict(list(weights.items())[1:]), "do not fit"),
        (lambda weights: {key: value[:1] for key, value in weights.items()}, "do not fit"),
        (lambda weights: [1, 2], "do not fit"),
        (lambda weights: {key: value * torch.nan for key, value in weights.items()}, "not all finite"),
    ],
)
def test_weights_that_do_not_fit_are_refused(synthesize, model, spoil, message):
    torch.save(spoil(torch.load(model / "models/model.pt")), model / "models/model.pt")
    with pytest.raises(MrsynthError, match=message):
        synthesize(model=model)


def test_weights_that_hold_code_are_not_run(synthesize, model, tmp_path):
    torch.save(Code(tmp_path / "ran"), model / "models/model.pt")
    with pytest.raises(MrsynthError, match="holds more than weights"):
        synthesize(model=model)
    assert not (tmp_path / "ran").exists()


def test_a_run_without_weights_does_not_fall_back(synthesize, model):
    (model / "models/model.pt").unlink()
    with pytest.raises(MrsynthError, match=r"model\.pt does not exist"):
        synthesize(model=model)


def test_the_other_kind_of_model_is_refused(kind, synthesize, runs):
    with pytest.raises(MrsynthError, match=r"holds \w+\. Give a"):
        synthesize(model=runs["phase" if kind == "contrast" else "contrast"])


def test_a_later_format_is_refused(synthesize, model):
    path = model / "configs/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(MrsynthError, match="Upgrade mrsynth"):
        synthesize(model=model)


def test_nothing_in_a_run_is_executed(kind, synthesize, model, data, tmp_path):
    expected, witness = synthesize(model=model), tmp_path / "ran"
    for path in model.rglob("*.py"):
        path.write_text(f"open({str(witness)!r}, 'w')")
    for name in ("inference", "train"):
        config = read_config(model, name)
        config |= dict.fromkeys(["initialize", "run", "device", "network"], f"$open({str(witness)!r}, 'w')")
        write_json(config_path(model, name), config | {"overwrite": True})
    assert np.array_equal(voxels(synthesize(model=model)), voxels(expected))
    overlays = [config_path(model, "train")]
    mrsynth.train(kind, data[kind], tmp_path / "tuned", pretrained=model, overlays=overlays)
    mrsynth.pack(model, tmp_path)
    assert not witness.exists()
    with pytest.raises(MrsynthError, match="--overwrite"):
        mrsynth.train(kind, data[kind], tmp_path / "tuned", overlays=overlays)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"plane": "$__import__('os').getcwd()"}, "plane in the configs of .* is code"),
        ({"network_def": {"_target_": "os.system", "command": "true"}}, "is system, which mrsynth does not have"),
        ({"plane": "diagonal"}, "plane should be 'sagittal', 'coronal' or 'axial', not 'diagonal'"),
    ],
)
def test_a_config_that_holds_code_or_a_wrong_value_is_refused(synthesize, model, change, message):
    write_json(config_path(model, "inference"), read_config(model, "inference") | change)
    with pytest.raises(MrsynthError, match=message):
        synthesize(model=model)
