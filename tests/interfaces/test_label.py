"""A real MONAI Label server, through its REST interface."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from email import message_from_bytes
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import requests
import SimpleITK as sitk
from helpers import provenance, save, voxels, wrap

import mrsynth
from mrsynth.adapters.label.server import environment
from mrsynth.api.shipped import BUNDLES, shipped_bundle
from mrsynth.io.opening import open_image
from mrsynth.runs.saved import model_id

pytestmark = pytest.mark.label


def stacked(path, scans):
    return save(path, np.stack([voxels(scan) for scan in scans], -1), nib.load(scans[0]).affine)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its app already holds a copy from an earlier release."""
    folder = tmp_path_factory.mktemp("label")
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format3.zip", folder / "stored")
    shutil.copytree(folder / "stored/contrast", folder / "label-app/model/contrast")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("mrsynth"), "serve", f"--port={port}", "--model=stored/contrast"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
        requests.Session() as session,
    ):
        session.trust_env = False  # no proxy

        def call(method, path, **options):
            return session.request(method, f"http://127.0.0.1:{port}/{path}", **options)

        call.folder, call.port = folder, port
        try:
            while True:
                assert process.poll() is None, (folder / "log").read_text()
                with suppress(requests.ConnectionError):
                    call("GET", "info/")
                    break
                time.sleep(0.5)
            yield call
        finally:
            process.kill()


def infer(server, kind, path, name=None, **parameters):
    """The image and the record that come back, or else the error."""
    form = {"params": json.dumps(parameters | {"result_dtype": "uint8", "device": "cpu"})}
    response = server(
        "POST", f"infer/{name or BUNDLES[kind]}", data=form, files={"file": (path.name, path.read_bytes())}
    )
    if not response.ok:
        return response.status_code, response.text
    reply = message_from_bytes(f"Content-Type: {response.headers['Content-Type']}\n\n".encode() + response.content)
    record, image = (part.get_payload(decode=True) for part in reply.get_payload())
    (server.folder / "result.nii.gz").write_bytes(image)
    made = nib.load(server.folder / "result.nii.gz")
    assert made.header["descrip"].item().startswith(b"mrsynth synthetic")
    assert provenance(made).items() <= json.loads(record).items()
    return nib.Nifti1Image(np.asarray(made.dataobj), made.affine), json.loads(record)


def assert_same(served, expected):
    assert served.get_data_dtype() == np.float32
    np.testing.assert_allclose(served.affine, expected.affine, atol=1e-4)
    assert np.abs(wrap(voxels(served) - voxels(expected))).max() < 1e-4 * voxels(expected).max()


@pytest.mark.parametrize(
    ("sources", "target"), [(["t1ce", "flair"], "t2"), (["t1ce", "flair"], "t1"), (["t2"], "flair")]
)
def test_contrast_is_what_the_command_line_makes(server, oblique, tmp_path, sources, target):
    path = stacked(tmp_path / "scans.nii.gz", [oblique[name] for name in sources])
    served, record = infer(server, "contrast", path, sources=",".join(sources), target=target)
    assert_same(served, mrsynth.synthesize_contrast({name: oblique[name] for name in sources}, target, device="cpu"))
    assert (record["synthetic"], record["contrast"]) == (True, target)


def test_a_run_of_an_earlier_release_is_served(server, oblique):
    served, _ = infer(server, "contrast", oblique["t1"], name="contrast", sources="t1", target="t2")
    assert_same(
        served, mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2", model=server.folder / "stored/contrast")
    )


def test_sources_may_be_separate_images_of_the_store(server, oblique, head, tmp_path):
    scans = {"t1": tmp_path / "t1.nii.gz", "flair": tmp_path / "flair.nii.gz"}
    nib.save(head["t1"], scans["t1"])
    nib.save(head["flair"].slicer[2:-2, 3:], scans["flair"])
    for name, path in scans.items():
        server("PUT", "datastore/", params={"image": f"anna_{name}"}, files={"file": (path.name, path.read_bytes())})

    def request(**parameters):
        form = {"params": json.dumps({"target": "t2", "result_extension": ".nrrd"} | parameters)}
        return server("POST", "infer/contrastive_synthesis", params={"image": "anna_t1", "output": "image"}, data=form)

    (tmp_path / "made.nrrd").write_bytes(request(sources={"t1": "anna_t1", "flair": "anna_flair"}).content)
    assert sitk.ReadImage(tmp_path / "made.nrrd").GetMetaData("description").startswith("mrsynth synthetic t2")
    assert_same(open_image(tmp_path / "made.nrrd"), mrsynth.synthesize_contrast(scans, "t2"))
    assert request(sources={"t1": "../studies/anna_t1"}).status_code == 400


def test_a_phase_request_may_choose_its_sequence(server, oblique):
    for sequence in ("spin-echo", "gradient-echo"):
        assert infer(server, "phase", oblique["t1"], sequence=sequence)[1]["sequence"] == sequence


def test_the_standard_deviation_is_what_the_command_line_makes(server, oblique):
    served, record = infer(server, "contrast", oblique["t1"], sources="t1", target="t2", uncertainty=True)
    expected = mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2", device="cpu", uncertainty=True)
    assert_same(served, expected.extra["sd"])
    assert record["quantity"] == "standard deviation"


@pytest.mark.parametrize(("seed", "sample"), [(0, 0), (7, 1)])
def test_phase_is_what_the_command_line_draws(server, oblique, seed, sample):
    served, _ = infer(server, "phase", oblique["t1"], seed=seed, sample=sample)
    assert_same(served, mrsynth.sample_phase(oblique["t1"], 2, seed=seed, device="cpu")[sample])


def test_one_request_gives_several_phases_along_the_fourth_axis(server, oblique):
    served, record = infer(server, "phase", oblique["t1"], seed=7, samples=3)
    assert [own["sample"] for own in record["samples"]] == [0, 1, 2]
    for index, expected in enumerate(mrsynth.sample_phase(oblique["t1"], 3, seed=7, device="cpu")):
        assert_same(served.slicer[..., index], expected)
    assert infer(server, "phase", oblique["t1"], sample=1, samples=3)[0] == 400


@pytest.mark.parametrize(
    ("parameters", "message"), [({}, "Name the contrasts"), ({"sources": "t1,t2", "target": "flair"}, "holds 1 scans")]
)
def test_a_wrong_request_is_told_why(server, oblique, parameters, message):
    status, text = infer(server, "contrast", oblique["t1"], **parameters)
    assert status == 400
    assert message in text


def test_the_server_has_no_copy_of_the_large_libraries(server):
    where = "import monai, mrsynth, numpy, torch; print([module.__file__ for module in (monai, mrsynth, numpy, torch)])"
    theirs, ours = (
        subprocess.check_output([python, "-c", where]) for python in (environment() / "bin/python", sys.executable)
    )
    assert theirs == ours


def test_the_manuals_requests_run_as_a_saved_script(server, oblique, tmp_path):
    stacked(tmp_path / "t1ce_and_flair.nii.gz", [oblique["t1ce"], oblique["flair"]])
    for name in ("t1", "t1ce", "flair"):
        shutil.copyfile(oblique[name], tmp_path / f"{name}.nii.gz")
    manual = (Path(__file__).parents[2] / "docs/deploy.md").read_text()
    code = "".join(re.findall(r"```sh\n(curl [^`]*/infer/.*?)```", manual, re.DOTALL))
    (tmp_path / "example.sh").write_text(code.replace(":8000/", f":{server.port}/"))
    subprocess.run(["bash", "-e", "example.sh"], cwd=tmp_path, env=os.environ | {"no_proxy": "127.0.0.1"}, check=True)
    assert {nib.load(tmp_path / name).shape for name in ("t2.nii.gz", "phase.nii.gz", "anna_t2.nii.gz")} == {
        voxels(oblique["t1"]).shape
    }


def test_training_from_the_server_changes_what_it_serves(server, kind, data, oblique, tmp_path):
    for image in server("GET", "datastore/?output=all").json()["objects"]:
        server("DELETE", "datastore/", params={"id": image}).raise_for_status()
    for folder in sorted(data[kind].glob("*/*")):
        first, *rest = sorted(folder.glob("*.nii.gz"))
        image = stacked(tmp_path / "image.nii.gz", [first, rest[0]]) if kind == "contrast" else first
        name = f"1.2.840.{len(kind)}.{ord(folder.name[-1])}"  # Images from a PACS are named by their UID.
        server("PUT", "datastore/", params={"image": name}, files={"file": (image.name, image.read_bytes())})
        label = {"label": (rest[-1].name, rest[-1].read_bytes())}
        server("PUT", "datastore/label", params={"image": name}, files=label).raise_for_status()
    roles = {"sources": "flair,t1", "target": "t2"} if kind == "contrast" else {}
    server("POST", f"train/{BUNDLES[kind]}", json=roles | {"max_epochs": 1, "epoch_steps": 3}).raise_for_status()
    while (task := server("GET", "train/").json())["status"] in ("SUBMITTED", "RUNNING"):
        time.sleep(0.5)
    assert task["status"] == "DONE", task["details"]

    (run,) = (server.folder / "label-app/model" / BUNDLES[kind]).glob("runs/*/")
    assert "val_loss" in (run / "docs/README.md").read_text()
    assert model_id(run / "replaced") == model_id(shipped_bundle(kind)) != model_id(run)
    served, record = infer(server, kind, oblique["t1"], sources="t1", target="t2")
    assert record["model"] == model_id(run)
    options = {"model": run, "device": "cpu"}
    if kind == "contrast":
        assert_same(served, mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2", **options))
    else:
        assert_same(served, mrsynth.sample_phase(oblique["t1"], 1, **options)[0])
