import io
import json
import os
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import QUICK, oblique_affine, save, smooth_phase, voxels
from hypothesis import settings

import mrsynth
from mrsynth.api.demo.head import simulate_head

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("MRSYNTH_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"there are no real scans in {folder}; MRSYNTH_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def head():
    """Voxels of 3 mm, cut down to twelve slices."""
    return {name: image.slicer[:, :, 20:44:2] for name, image in simulate_head(voxel=3).items()}


@pytest.fixture(scope="session")
def whole_head():
    """Voxels of 2 mm, with the skull on."""
    return simulate_head(voxel=2, skull=True, contrasts=["t1", "t2", "flair", "ct"])


@pytest.fixture(scope="session")
def brain():
    """Voxels of 2 mm, with the lesion's labels."""
    return simulate_head(voxel=2, contrasts=["t1", "t1ce", "t2", "flair", "seg"])


@pytest.fixture(scope="session")
def oblique(head, tmp_path_factory):
    """Files of an oblique, odd-sized, anisotropic head."""
    folder, affine = tmp_path_factory.mktemp("oblique"), oblique_affine([1.4, 1.1, 4.0])
    return {name: save(folder / f"{name}.nii.gz", voxels(image)[:65, :77, :11], affine) for name, image in head.items()}


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder for each kind of training, with two subjects to train on and one to validate on."""
    root = tmp_path_factory.mktemp("data")
    for seed, subject in enumerate(["train/sub-a", "train/sub-b", "val/sub-c"]):
        name = Path(subject).name
        for contrast, whole in simulate_head(seed, voxel=3).items():
            image = whole.slicer[:, :, 20:44:2]
            save(root / "contrast" / subject / f"{name}_{contrast}.nii.gz", voxels(image), image.affine)
        stem = root / "phase" / subject / name
        save(Path(f"{stem}_part-mag_GRE.nii.gz"), voxels(image), image.affine)
        milliradians = np.rint(1000 * smooth_phase(image.shape, seed))
        nib.save(nib.Nifti1Image(milliradians.astype(np.int16), image.affine), f"{stem}_part-phase_GRE.nii.gz")
        Path(f"{stem}_part-phase_GRE.json").write_text('{"EchoTime": 0.005}')
    return {kind: root / kind for kind in QUICK}


@pytest.fixture(scope="session")
def runs(data, tmp_path_factory):
    """A finished run of each kind. Tests that change one work on a copy."""
    folder = tmp_path_factory.mktemp("runs")
    return {kind: mrsynth.train(kind, data[kind], folder / kind, **QUICK[kind]) for kind in QUICK}


@pytest.fixture(scope="session")
def score(real_data):
    """Runs one of the independent scorers that lie beside the real data."""

    def run(scorer, *files):
        script = real_data.parent / "tools" / scorer
        if not script.is_file():
            pytest.skip(f"there is no scorer at {script}")
        with patch("sys.argv", [str(script), *map(str, files)]), redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(str(script), run_name="__main__")
        return json.loads(printed.getvalue())

    return run


@pytest.fixture(params=QUICK)
def kind(request):
    return request.param


@pytest.fixture
def synthesize(kind, oblique):
    """Runs the model of either kind on the oblique head, and returns one image."""

    def run(**options):
        if kind == "contrast":
            return mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2", **options)
        return mrsynth.sample_phase(oblique["t1"], 1, **options)[0]

    return run
