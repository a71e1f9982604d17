"""Small scans and commands that several tests use."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from mrsynth.verbs import shipped_bundle

QUICK = {
    "contrast": {"epochs": 2, "epoch_steps": 3, "batch_size": 4, "patch_size": 32, "network_def#widths": [8, 8]},
    "phase": {"epochs": 2, "epoch_steps": 3, "batch_size": 2, "network_def#widths": [8, 8]},
}
"""Settings for a training of a few steps."""


def oblique_affine(spacing):
    """Tilted about all three axes, with the axes in an unusual order and one of them flipped."""
    rotation = Rotation.from_euler("xyz", [12, -9, 17], degrees=True).as_matrix()
    return nib.affines.from_matvec(rotation @ np.diag(spacing)[:, [1, 0, 2]] * [1, -1, 1], [10, -20, 30])


def voxels(image):
    return np.asarray((nib.load(image) if isinstance(image, Path) else image).dataobj, dtype=np.float32)


def save(path, values, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.asarray(values, np.float32), np.eye(4) if affine is None else affine), path)
    return path


def wrap(angle):
    return np.angle(np.exp(1j * angle))


def smooth_phase(shape, seed=0):
    """A wrapped quadratic field with a little noise."""
    random = np.random.default_rng(seed)
    x, y, _ = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    a, b, c = random.uniform(2, 4, 3)
    return wrap(a * x + b * y + c * x * y + random.normal(0, 0.02, shape))


def provenance(image):
    return json.loads(image.header.extensions[0].content)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def config(kind, name):
    return shipped_bundle(kind) / "configs" / f"{name}.json"


def flags(settings):
    return [word for key, value in settings.items() for word in (f"--{key}", str(value))]


def monai_run(run_id, config_file, settings, cwd):
    command = [sys.executable, "-m", "monai.bundle", "run", run_id, "--config_file", str(config_file)]
    return subprocess.run([*command, *flags(settings)], cwd=cwd, capture_output=True, text=True)


def command_line(*arguments, cwd):
    program = Path(sys.executable).with_name("mrsynth")
    return subprocess.run([program, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
