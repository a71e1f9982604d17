"""Packing, downloading and exporting."""

import hashlib
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import command_line, snapshot
from monai.bundle import ckpt_export, onnx_export

import mrsynth
from contrastive_synthesis.scripts.model import ContrastModel
from mrsynth import MrsynthError
from mrsynth.api.shipped import shipped_bundle
from phase_bicyclegan.scripts.model import PhaseModel

CHANNELS = {"contrast": 20, "phase": 1}
OUTPUTS = {"contrast": 4, "phase": 1}


def test_a_download_has_its_name_version_and_checksum(runs, tmp_path):
    assert (
        command_line("pack", runs["contrast"], "--name=mine", "--version=1.2.0", cwd=tmp_path).stdout
        == "mine_v1.2.0.zip\n"
    )
    archive = tmp_path / "mine_v1.2.0.zip"
    assert (
        Path(f"{archive}.sha256").read_text() == f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n"
    )
    assert {path.name for path in zipfile.Path(archive, "mine/").iterdir() if path.is_dir()} == {
        "configs",
        "docs",
        "models",
        "scripts",
    }


def test_packing_is_reproducible_and_replaces_nothing_unasked(tmp_path):
    first = mrsynth.pack("contrast", tmp_path).read_bytes()
    with pytest.raises(MrsynthError, match="--overwrite"):
        mrsynth.pack("contrast", tmp_path)
    assert mrsynth.pack("contrastive_synthesis", tmp_path, overwrite=True).read_bytes() == first
    with pytest.raises(MrsynthError, match="not a trained bundle"):
        mrsynth.pack(tmp_path, tmp_path)


def test_exports_agree_with_pytorch_at_any_size(kind, tmp_path):
    result = command_line("export", kind, "--out=.", cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("model.pt2\nmodel.onnx\n", "")
    network = PhaseModel().fixed_network(None) if kind == "phase" else ContrastModel().network("cpu")
    program = torch.export.load(tmp_path / "model.pt2").module()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for tensor, channels in ((session.get_inputs()[0], CHANNELS[kind]), (session.get_outputs()[0], OUTPUTS[kind])):
        assert tensor.shape == ["batch", channels, "height", "width"]
    for batch, height, width in ((1, 128, 96), (3, 45, 211), (2, 32, 33), (2, 33, 32), (1, 16, 16), (5, 1, 7)):
        inputs = {"image": torch.rand(batch, CHANNELS[kind], height, width)}
        inputs |= {"z": torch.randn(batch, 8)} if kind == "phase" else {}
        with torch.no_grad():
            expected = network(*inputs.values())
            torch.testing.assert_close(program(*inputs.values()), expected, atol=1e-4, rtol=1e-4)
        (made,) = session.run(["pred"], {name: value.numpy() for name, value in inputs.items()})
        np.testing.assert_allclose(made, expected, atol=1e-4, rtol=1e-4)


def test_an_export_replaces_nothing_unasked_and_names_its_formats(tmp_path):
    (tmp_path / "model.pt2").write_text("earlier")
    with pytest.raises(MrsynthError, match="--overwrite"):
        mrsynth.export("phase", tmp_path)
    with pytest.raises(MrsynthError, match=r"pt2.*onnx"):
        mrsynth.export("phase", tmp_path, formats=["torchscript"], overwrite=True)
    assert snapshot(tmp_path) == {tmp_path / "model.pt2": b"earlier"}


@pytest.mark.filterwarnings("ignore")
def test_monais_own_exporters(kind, tmp_path):
    root = shipped_bundle(kind)
    files = {"ckpt_file": root / "models/model.pt", "meta_file": root / "configs/metadata.json"}
    files = {name: str(path) for name, path in (files | {"config_file": root / "configs/inference.json"}).items()}
    ckpt_export("network_def", str(tmp_path / "model.ts"), **files)
    free = {"dynamo": False, "input_names": ["image"], "dynamic_axes": {"image": {0: "n", 2: "h", 3: "w"}}}
    shape = [1, CHANNELS[kind], 40, 40]
    onnx_export(
        "network_def", str(tmp_path / "model.onnx"), use_trace=True, input_shape=shape, converter_kwargs=free, **files
    )
    image = torch.rand(2, CHANNELS[kind], 37, 90)
    (made,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": image.numpy()})
    np.testing.assert_allclose(made, torch.jit.load(tmp_path / "model.ts")(image).detach(), atol=1e-4, rtol=1e-4)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(MrsynthError, match=r'pip install ".\[onnx\]"'):
        mrsynth.export("contrast", tmp_path)
