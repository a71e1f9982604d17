"""Small scans and commands that several tests use."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from mrsynth.api.shipped import shipped_bundle

QUICK = {
    "contrast": {"epochs": 2, "epoch_steps": 3, "batch_size": 4, "patch_size": 32, "network_def#widths": [8, 8]},
    "phase": {"epochs": 2, "epoch_steps": 3, "batch_size": 2, "network_def#widths": [8, 8]},
}
"""Settings for a training of a few steps."""
IDENTITY = {"PatientName": "Testname^Simulated", "PatientID": "SIMID", "PatientBirthDate": "19310203"}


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


def moved(image, seed=0, millimetres=10, degrees=10):
    """An image whose header has been shifted and turned in random directions, and that motion."""
    shift, axis = (way / np.linalg.norm(way) for way in np.random.default_rng(seed).normal(size=(2, 3)))
    motion = nib.affines.from_matvec(
        Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix(), millimetres * shift
    )
    return nib.Nifti1Image(voxels(image), motion @ image.affine), motion


def relative_error(made, expected):
    inside = voxels(expected) > 0
    return np.linalg.norm((voxels(made) - voxels(expected))[inside]) / np.linalg.norm(voxels(expected)[inside])


def save_dicom(folder, image, number=1, patient="4711", **tags):
    """A classic MR series of the patient in `IDENTITY`, with values rounded to whole numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    affine, spacing = np.diag([-1, -1, 1, 1]) @ image.affine, nib.affines.voxel_sizes(image.affine)
    header = IDENTITY | {"PatientID": f"{IDENTITY['PatientID']}{patient}", "Modality": "MR", "SeriesNumber": number}
    header |= {"StudyInstanceUID": generate_uid(entropy_srcs=[patient]), "SOPClassUID": MRImageStorage}
    header |= {"SeriesInstanceUID": generate_uid(entropy_srcs=[patient, str(number)]), "EchoTime": 5}
    header |= {"ImageType": ["ORIGINAL", "PRIMARY", "M"], "Columns": image.shape[0], "Rows": image.shape[1]}
    header |= {"PixelSpacing": spacing[1::-1].round(6).tolist(), "SliceThickness": round(spacing[2], 6)}
    header |= {"ImageOrientationPatient": (affine[:3, :2] / spacing[:2]).T.ravel().round(8).tolist()}
    header |= {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1, "SamplesPerPixel": 1}
    for index, pixels in enumerate(np.rint(voxels(image)).T):
        dataset = Dataset()
        dataset.update(header | {"PhotometricInterpretation": "MONOCHROME2", "InstanceNumber": index + 1} | tags)
        dataset.ImagePositionPatient = nib.affines.apply_affine(affine, [0, 0, index]).round(6).tolist()
        dataset.SOPInstanceUID, dataset.PixelData = generate_uid(), pixels.astype("<i2").tobytes()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.save_as(folder / f"IM{len(list(folder.iterdir())):04d}", enforce_file_format=True)
    return folder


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
    """Python leaves bytecode in a run that MONAI has run. Like the logs, it is no part of the bundle."""
    files = (path for path in folder.rglob("*") if path.is_file() and not {"logs", "__pycache__"} & {*path.parts})
    return {path: path.read_bytes() for path in files}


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
