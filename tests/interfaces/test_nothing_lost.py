"""Kills, full disks and hostile headers, in processes of their own."""

import gc
import gzip
import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import QUICK, save, snapshot

import mrsynth
from mrsynth import MrsynthError

LONGER = {"epochs": 30, "epoch_steps": 2}


def stopped_training(kind, data, run, number, settings, after):
    """Send a signal once the log shows `after`, and return the rest of the log."""
    assignments = [f"--set={key}={value}" for key, value in settings.items()]
    command = [Path(sys.executable).with_name("mrsynth"), "train", kind, data, "--out", run, *assignments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if after in line)
        process.send_signal(number)
        rest = process.stderr.read()
    assert process.returncode != 0
    assert not (run / "models").exists()
    return rest


@pytest.mark.parametrize(
    ("kind", "number", "settings", "after"),
    [
        ("contrast", signal.SIGKILL, LONGER | {"encoder_share": 0.5}, "target encoder, step 4"),
        ("phase", signal.SIGKILL, LONGER, "step 4"),
        ("contrast", signal.SIGINT, {"epochs": 1, "epoch_steps": 90}, "target encoder"),  # no epoch has ended
    ],
)
def test_training_that_is_stopped_resumes_to_the_same_weights(kind, data, tmp_path, number, settings, after):
    settings = QUICK[kind] | settings
    rest = stopped_training(kind, data[kind], tmp_path / "stopped", number, settings, after)
    assert "Traceback" not in rest
    assert ("--resume continues" in rest) == (number == signal.SIGINT)
    resumed = mrsynth.train(kind, data[kind], tmp_path / "stopped", resume=True, **settings)
    unbroken = mrsynth.train(kind, data[kind], tmp_path / "unbroken", **settings)
    torch.testing.assert_close(*(torch.load(run / "models/model.pt") for run in (resumed, unbroken)), rtol=0, atol=0)


def test_a_kill_while_writing_leaves_only_whole_files_and_a_second_run_does_the_rest(brain, tmp_path):
    for name in "abcdef":
        nib.save(brain["t1"], tmp_path / f"{name}_t1.nii")
    out = tmp_path / "out"
    with subprocess.Popen(
        [Path(sys.executable).with_name("mrsynth"), "phase", tmp_path, "--samples=1", "--out", out]
    ) as process:
        while not (any(out.glob("a_*")) and any(out.glob(".partial-[b-f]*/*/*"))) and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    whole = {path: path.read_bytes() for path in out.glob("[a-f]*")}
    assert 0 < len(whole) < 6
    assert {nib.load(path).get_fdata().shape for path in whole} == {brain["t1"].shape}
    assert len(mrsynth.sample_phase(tmp_path, 1, out=out)) == 6 - len(whole)
    assert len(list(out.iterdir())) == 6
    assert whole.items() <= snapshot(out).items()


@pytest.fixture
def fill_disk():
    """After this is called, a write that takes any file past `size` bytes fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # nibabel leaves its file open after an error
def test_a_full_disk_leaves_the_earlier_output(kind, synthesize, tmp_path, fill_disk):
    out = tmp_path / ("t2.nii" if kind == "contrast" else "phases")
    synthesize(out=out)
    before = snapshot(tmp_path)
    fill_disk(50_000)
    with pytest.raises(MrsynthError, match=r"\.nii(\.gz)?: File too large"):
        synthesize(out=out, overwrite=True)
    fill_disk(resource.RLIM_INFINITY)
    gc.collect()
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("format", ["fastmri", "ismrmrd", "bart"])
def test_a_full_disk_leaves_the_earlier_kspace(format, head, tmp_path, fill_disk):
    settings = {"out": tmp_path, "format": format, "coils": 2, "overwrite": True}
    (path,) = mrsynth.simulate_kspace(head["t1"], 1, **settings)
    before, size = snapshot(tmp_path), path.stat().st_size
    for room in (1000, size // 3, size - 1):
        fill_disk(room)
        with pytest.raises(MrsynthError, match=rf"{path.name}: File too large\.$"):
            mrsynth.simulate_kspace(head["t1"], 1, **settings)
        fill_disk(resource.RLIM_INFINITY)
        assert snapshot(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_checkpoint(kind, data, runs, tmp_path, fill_disk, monkeypatch):
    def keep_and_fill(run, checkpoint, keep=mrsynth.training.run.Run.keep):
        keep(run, checkpoint)
        fill_disk(100_000)

    settings = QUICK[kind] | {"epochs": 3, "epoch_steps": 2}
    with monkeypatch.context() as patch:
        patch.setattr(mrsynth.training.run.Run, "keep", keep_and_fill)
        with pytest.raises(MrsynthError, match=r"checkpoint\.pt: File too large"):
            mrsynth.train(kind, data[kind], tmp_path, **settings)
    fill_disk(resource.RLIM_INFINITY)
    mrsynth.train(kind, data[kind], tmp_path, resume=True, **settings)
    assert (tmp_path / "models/model.pt").read_bytes() == (runs[kind] / "models/model.pt").read_bytes()


CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
import mrsynth
def refusal(verb, *arguments, **options):
    try:
        verb(*arguments, **options)
    except mrsynth.MrsynthError as error:
        return str(error)
said = {name: refusal(mrsynth.synthesize_contrast, {"t1": name}, "t2") for name in sys.argv[2:]}
said["checkpoint"] = refusal(mrsynth.train, "contrast", sys.argv[1], "run", resume=True)
print(json.dumps(said))
"""


class Code:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_hostile_files_are_refused_within_two_gigabytes(data, tmp_path):
    def header(shape, **fields):
        made = nib.Nifti1Header()
        made.set_data_shape(shape)
        for name, value in fields.items():
            made[name] = value
        return made.binaryblock + bytes(4)

    whole = save(tmp_path / "whole.nii.gz", np.random.default_rng(0).random((99, 99, 99))).read_bytes()
    mha = "NDims = 3\nDimSize = {0} {0} {0}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    files = {
        "cut.nii.gz": (whole[:-9999], "cannot be read"),
        "huge.nii": (header((30000,) * 3), "limit is"),
        "large.nii": (header((1000,) * 3), "cut short"),
        "large.nii.gz": (gzip.compress(header((1000,) * 3) + whole), "memory"),
        "zeros.nii.gz": (gzip.compress(header((1000,) * 3)) + gzip.compress(bytes(10**7)) * 100, "is blank"),
        "singular.nii": (header((2, 2, 2), sform_code=1) + bytes(32), "no usable affine"),
        "huge.mha": (mha.format(30000).encode(), "limit is"),
        "large.mha": (mha.format(1000).encode(), "cannot be read"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "run").mkdir()
    torch.save(Code(), tmp_path / "run/checkpoint.pt")
    said = json.loads(subprocess.check_output([sys.executable, "-c", CAPPED, data["contrast"], *files], cwd=tmp_path))
    for name, (_, cause) in files.items():
        assert said[name].startswith(name)
        assert cause in said[name]
    assert "holds more than weights" in said["checkpoint"]
    assert not (tmp_path / "ran").exists()
