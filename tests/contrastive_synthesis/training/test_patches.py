from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, save, voxels

import mrsynth
from contrastive_synthesis.scripts.preparation import Preparation
from contrastive_synthesis.scripts.tasks import Task
from contrastive_synthesis.scripts.training.cohorts import chances
from contrastive_synthesis.scripts.training.patches import Patches
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.runs.records import TrainingRecord


def patches_of(data, cache, slices=3, **settings):
    task = Task(["t1", "t2"])
    preparation = Preparation(task.contrasts, 2.0, [], None)
    return Patches(find_subjects(data), task, preparation, cache, 64, 96, slices, variety=0.5, **settings)


@pytest.fixture
def labelled(brain, tmp_path):
    """The T2 is brighter in the labelled lesion than anywhere else."""
    marked = np.where(voxels(brain["seg"]) > 0, 4 * voxels(brain["t2"]).max(), voxels(brain["t2"]))
    for name, values in {"t1": voxels(brain["t1"]), "t2": marked, "lesions": voxels(brain["seg"])}.items():
        save(tmp_path / f"data/a_{name}.nii", values, brain["t1"].affine)
    return tmp_path / "data"


def test_labels_lie_on_their_lesions_in_every_plane(labelled, tmp_path):
    batch = patches_of(labelled, tmp_path, slices=5).draw(0)
    t2 = batch["image"][:, 1, 2]
    assert batch["image"].shape == (64, 2, 5, 96, 96)
    assert batch["labels"].flatten(1).any(1).sum() > 8
    assert torch.equal(batch["labels"][:, 0] > 0, t2 > 0.9 * t2.max())
    assert set(batch["gap"].tolist()) == {1, 2, 3, 4, 5}


def test_gathering_from_one_tensor_as_a_gpu_does_cuts_the_same_patches(labelled, tmp_path):
    patches = patches_of(labelled, tmp_path, slices=5)
    copied = patches.draw(0)
    patches.crops.resident = torch.cat([torch.tensor(array).flatten() for array in patches.store])
    assert all(torch.equal(value, copied[key]) for key, value in patches.draw(0).items())


@pytest.mark.gpu
def test_a_gpu_cuts_the_same_patches(labelled, tmp_path):
    expected, found = (patches_of(labelled, tmp_path, device=device).draw(0) for device in ("cpu", "cuda"))
    assert found["image"].is_cuda
    assert all(torch.equal(found[key].cpu(), value) for key, value in expected.items())


def test_a_cohorts_share_goes_with_the_root_of_its_size():
    assert chances(["large"] * 81 + ["small"]).tolist() == pytest.approx([0.9 / 81] * 81 + [0.1])


def test_cohorts_with_other_grids_contrasts_and_skulls_mix_in_one_run(head, whole_head, tmp_path):
    for name in ("t1", "t2"):
        for number in range(4):
            save(tmp_path / f"data/stripped/s{number}_{name}.nii", voxels(head[name])[number:], head[name].affine)
    for name in ("t2", "flair"):
        save(tmp_path / f"data/whole/w_{name}.nii", voxels(whole_head[name]), whole_head[name].affine)
    task = Task(["flair", "t1", "t2"])
    subjects = find_subjects(tmp_path / "data")
    patches = Patches(subjects, task, Preparation(task.contrasts, 3.0, [], None), tmp_path, 600, 16, 1)
    assert {subject.name.parent for subject in subjects} == {Path("stripped"), Path("whole")}
    assert patches.draw(0)["image"][:, 0].flatten(1).any(1).float().mean() == pytest.approx(1 / 3, abs=0.05)
    run = mrsynth.train("contrast", tmp_path / "data", tmp_path / "run", **QUICK["contrast"])
    assert not TrainingRecord.read(run).stripped
