import json
import shutil
from pathlib import Path

import pytest
import torch

from mrsynth import MrsynthError
from mrsynth.shipped import shipped_bundle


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


def test_weights_that_fit_in_shape_but_learnt_other_data_need_their_own_config(kind, synthesize, tmp_path):
    other = shutil.copytree(shipped_bundle(kind), tmp_path / "other")
    assert synthesize(bundle_root=other).shape
    path = other / "configs/inference.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pixel": 2.0, "matrix": 256}))
    with pytest.raises(MrsynthError, match=r"do not fit this config's (pixel|matrix)"):
        synthesize(bundle_root=other)
