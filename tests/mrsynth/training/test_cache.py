import os
import shutil
import signal
import threading
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import QUICK, save, save_dicom, snapshot, voxels

import mrsynth
from mrsynth import MrsynthError
from mrsynth.io.volumes import content_of
from mrsynth.training import cache
from mrsynth.training.cache import Cache
from mrsynth.training.run import Run


def weights(run):
    return (run / "models/model.pt").read_bytes()


def rewritten(path, change):
    """Changes a file, and keeps its size and its time."""
    before = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def train(kind, data, tmp_path):
    folder = shutil.copytree(data[kind], tmp_path / "data")

    def run(cache_dir=tmp_path / "cache", **settings):
        options = QUICK[kind] | settings
        return weights(mrsynth.train(kind, folder, tmp_path / "run", overwrite=True, cache_dir=cache_dir, **options))

    return run


def test_a_second_run_prepares_nothing_and_learns_the_same(kind, runs, train, tmp_path):
    assert train() == weights(runs[kind])
    entries = {path: path.stat().st_ino for path in (tmp_path / "cache").iterdir()}
    assert train() == weights(runs[kind])
    assert {path: path.stat().st_ino for path in (tmp_path / "cache").iterdir()} == entries
    assert str(tmp_path) not in (tmp_path / "run/configs/train.json").read_text()


def test_a_changed_scan_or_setting_meets_no_stale_entry(kind, train, tmp_path):
    first = train()
    for scan in (tmp_path / "data/train").glob("*/*"):
        if scan.name.endswith(("t2.nii.gz", "phase_GRE.nii.gz")):
            image = nib.load(scan)
            save(scan, voxels(image) ** 1.2 if kind == "contrast" else -voxels(image), image.affine)
    assert first != train() == train(cache_dir=None)
    setting = {"pixel": 4.5} if kind == "contrast" else {"matrix": 64}
    assert train() != train(**setting) == train(cache_dir=None, **setting)


@pytest.mark.parametrize("name", ["scan.nii", "scan.mhd", "scan.nhdr", "scan.hdr", "dicom"])
def test_content_follows_the_voxels_wherever_they_are_stored(head, tmp_path, name):
    if name == "dicom":
        save_dicom(tmp_path / name, head["t1"])
    else:
        sitk.WriteImage(sitk.ReadImage(save(tmp_path / "other/t1.nii", voxels(head["t1"]))), tmp_path / name)
    if name == "scan.nhdr":  # a header may be detached under the usual suffix too
        name = (tmp_path / name).rename(tmp_path / "scan.nrrd").name
    before = content_of(tmp_path / name)
    assert content_of(tmp_path / name) == before
    stored = {"scan.mhd": "scan.raw", "scan.nrrd": "scan.raw", "scan.hdr": "scan.img", "dicom": "dicom/IM0003"}.get(
        name, name
    )
    rewritten(tmp_path / stored, lambda content: content[:-1] + b"\x40")
    assert content_of(tmp_path / name) != before


def filled(numbers, folder, made):
    def prepare(number):
        made.append(number)
        return torch.full([1000], number), {"number": number}

    return Cache(numbers, str, prepare, folder)


@pytest.mark.parametrize("suffix", ["npy", "json"])
@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: b"{}", lambda old: old[:-20], lambda old: old[:-20] + bytes(20)]
)
def test_a_damaged_entry_is_made_again(tmp_path, suffix, damage):
    filled([7], tmp_path, made := [])
    rewritten(next(tmp_path.glob(f"*.{suffix}")), damage)
    again = filled([7], tmp_path, made)
    assert (made, again.notes, again[0].tolist()) == ([7, 7], [{"number": 7}], [7] * 1000)


def test_other_code_makes_its_own_entries(tmp_path, monkeypatch):
    filled([7], tmp_path, made := [])
    monkeypatch.setattr(cache, "_hash_of_code", lambda _: "a later release")
    filled([7], tmp_path, made)
    assert made == [7, 7]


def test_a_scan_that_changes_while_it_is_read_is_not_kept(tmp_path):
    states = iter("ab")
    with pytest.raises(MrsynthError, match="changed while it was read"):
        Cache([1], lambda _: next(states), lambda _: (torch.ones(1), {}), tmp_path)
    assert not snapshot(tmp_path)


@pytest.mark.parametrize(("disk", "expected"), [("shared", [1, 3]), ("other", [1, 3, 0, 2, 4])])
def test_a_rank_reads_only_its_own_share_of_a_shared_disk(tmp_path, monkeypatch, disk, expected):
    read = []

    def build(folder):
        return Cache(range(5), lambda n: read.append(n) or n, lambda n: (torch.tensor([n]), {}), folder)

    first = build(tmp_path / "first")
    paths = [path if disk == "shared" else tmp_path / "absent" for path in first.paths[::2]]
    monkeypatch.setattr(cache.distributed, "rank", lambda: 1)
    monkeypatch.setattr(cache.distributed, "ranks", lambda: 2)
    monkeypatch.setattr(cache.distributed, "exchanged", lambda own: [[(path, {}) for path in paths], own])
    read.clear()
    assert [array.item() for array in build(tmp_path / "first")] == list(range(5))
    assert read == expected
    monkeypatch.setattr(cache.distributed, "exchanged", lambda own: ["A scan is damaged.", own])
    with pytest.raises(MrsynthError, match="A scan is damaged"):
        build(tmp_path / "first")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists a process's maps")
def test_no_entry_stays_in_memory(tmp_path):
    arrays = filled(range(5), tmp_path, [])
    assert sum(map(np.sum, arrays)) == 10_000
    held = arrays[1]
    assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == 1
    assert held[0] == 1


def test_by_default_the_scans_stay_only_beside_a_checkpoint(kind, train, tmp_path, monkeypatch):
    def keep_and_stop(run, checkpoint, keep=Run.keep):
        keep(run, checkpoint)
        raise KeyboardInterrupt

    with pytest.raises(MrsynthError, match="NaN"):
        train(cache_dir=None, learning_rate=1e9, epoch_steps=20)
    assert not snapshot(tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(Run, "keep", keep_and_stop)
        with pytest.raises(KeyboardInterrupt):
            train(cache_dir=None)
    assert list(tmp_path.glob("run/.mrsynth-cache/*.npy"))
    train(cache_dir=None, resume=True)
    assert not (tmp_path / "run/.mrsynth-cache").exists()


def test_sigterm_while_reading_leaves_no_scan_and_nothing_else_is_removed(kind, train, tmp_path, monkeypatch):
    def keep_and_stop(*arguments, keep=cache._keep):
        keep(*arguments)
        monkeypatch.undo()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    own = save(tmp_path / "run/.cache/mine.nii", np.ones((2, 2, 2)))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(cache, "_keep", keep_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(cache_dir=None)
    assert list(snapshot(tmp_path / "run")) == [own]


@pytest.mark.parametrize("cache_dir", ["", False, "run/.mrsynth-cache", __file__])
def test_what_cannot_be_a_cache_is_refused(cache_dir, data, tmp_path):
    with pytest.raises(MrsynthError, match="cache_dir"):
        mrsynth.train("contrast", data["contrast"], tmp_path, cache_dir=cache_dir)
