"""Packing, downloading and exporting."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import command_line, monai_run, provenance, snapshot, voxels
from monai.bundle import ckpt_export, load, onnx_export

import mrsynth
from mrsynth import MrsynthError
from mrsynth.shipped import shipped_bundle
from mrsynth.verbs import bundle_result

CHANNELS = {"contrast": 20, "phase": 1}
OUTPUTS = {"contrast": 4, "phase": 1}


def download(archive, name, cwd):
    options = ["--name", name, "--url", archive.as_uri(), "--bundle_dir", "."]
    subprocess.run(
        [sys.executable, "-m", "monai.bundle", "download", *options], cwd=cwd, check=True, capture_output=True
    )


def test_packed_bundles_download_run_and_load_side_by_side(runs, oblique, tmp_path):
    empty = tmp_path / "empty"
    empty.mkdir()
    packed = command_line("pack", runs["contrast"], "--name=mine", "--version=1.2.0", cwd=tmp_path)
    assert packed.stdout == "mine_v1.2.0.zip\n"
    archives = {"mine": tmp_path / "mine_v1.2.0.zip", "phase_bicyclegan": mrsynth.pack("phase", tmp_path)}
    for name, archive in archives.items():
        checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
        assert Path(f"{archive}.sha256").read_text() == f"{checksum}  {archive.name}\n"
        download(archive, name, empty)
    for name, origin in {"mine": runs["contrast"], "phase_bicyclegan": shipped_bundle("phase")}.items():
        network = load(name, bundle_dir=empty, device="cpu")
        torch.testing.assert_close(network.state_dict(), torch.load(origin / "models/model.pt"))
    assert not (empty / "mine/logs").exists()

    result = monai_run("inference", "mine/configs/inference.json", {"inputs#t1": oblique["t1"], "target": "t2"}, empty)
    assert result.returncode == 0, result.stderr
    expected = mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2", model=runs["contrast"])
    np.testing.assert_allclose(voxels(empty / "synthetic/t2.nii.gz"), voxels(expected), atol=1e-4)
    downloaded, shipped = (
        mrsynth.sample_phase(oblique["t1"], 1, model=m)[0] for m in (empty / "phase_bicyclegan", None)
    )
    assert provenance(downloaded) == provenance(shipped)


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
    network = bundle_result(kind, None, [], "network", device="cpu")
    if kind == "phase":
        network.default_condition = bundle_result(kind, None, [], "sampler").usual_condition()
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
