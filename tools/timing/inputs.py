"""Simulated scans of three sizes, which no model or setting was fitted to."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import nibabel as nib
import numpy as np
import torch
import torch.nn.functional as F
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from mrsynth.api.demo.head import simulate_head

SIZES = {"small": (2, (104, 120, 80)), "large": (1, (240, 240, 155))}
"""The voxel in mm, and the shape."""
HUGE = (512, 512, 400)
SOURCES, TARGET = ("t1ce", "flair"), "t2"
SUBJECTS = 3


@dataclass(frozen=True)
class Inputs:
    """`subjects` have the sources and the target, `measured` magnitude and phase, and `shifted` a FLAIR 8 mm off."""

    subjects: Path
    measured: Path
    shifted: Path
    dicom: Path

    @classmethod
    def write(cls, folder: Path, size: str) -> Self:
        voxel, shape = SIZES[size]
        inputs = cls(*(folder / size / name for name in ("subjects", "measured", "shifted.nii.gz", "dicom")))
        for number in range(SUBJECTS):
            head = simulate_head(100 + number, voxel, contrasts=[*SOURCES, TARGET])
            scans = {name: _centred(np.asarray(image.dataobj), shape) for name, image in head.items()}
            for name, scan in scans.items():
                _save(inputs.scan(name, number), scan, voxel)
            for part, scan in (("mag", scans[TARGET]), ("phase", _milliradians(shape))):
                _save(inputs.measured / f"sub-{number}_part-{part}_GRE.nii.gz", scan, voxel)
        first = {name: np.asarray(nib.load(inputs.scan(name)).dataobj) for name in SOURCES}
        _save(inputs.shifted, np.roll(first["flair"], 8 // voxel, axis=0), voxel)
        for name, scan in first.items():
            _save_dicom(inputs.dicom / name, scan, voxel)
        return inputs

    def scan(self, contrast: str, subject: int = 0) -> Path:
        return self.subjects / "train" / f"s{subject}_{contrast}.nii.gz"

    def cohort(self, count: int) -> Path:
        """The subjects over and over, each with a voxel size of its own, so that no cache takes two for one."""
        folder = self.subjects.with_name(f"cohort{count}")
        shutil.rmtree(folder, ignore_errors=True)
        for number in range(count):
            for name in (*SOURCES, TARGET):
                image = nib.load(self.scan(name, number % SUBJECTS))
                voxel = image.affine[0, 0] * (1 + number / 10_000)
                _save(folder / "train" / f"s{number}_{name}.nii.gz", np.asarray(image.dataobj), voxel)
        return folder


def write_huge(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """Three scans of a whole head, with the skull on and noise in every voxel; and a magnitude with its phase."""
    paths, pair = {}, [folder / f"huge_pair/huge_part-{part}_GRE.nii" for part in ("mag", "phase")]
    for name, image in simulate_head(100, skull=True, contrasts=["t1", *SOURCES]).items():
        scan = F.interpolate(
            torch.tensor(image.get_fdata(dtype=np.float32).T)[None, None], HUGE[::-1], mode="trilinear"
        )
        scan += 0.01 * scan.max() * torch.rand_like(scan)
        paths[name] = folder / f"huge/huge_{name}.nii"
        _save(paths[name], (4000 / scan.max() * scan)[0, 0].numpy().T, 0.46)
    _save(pair[1], _milliradians(HUGE), 0.46)
    shutil.copy(paths["t1"], pair[0])
    return paths, pair


def _milliradians(shape: tuple[int, ...]) -> np.ndarray:
    x, y = np.ix_(*(np.linspace(-1, 1, length) for length in shape[:2]))
    return np.broadcast_to(1000 * np.angle(np.exp(3j * (x + y + x * y)))[..., None], shape)


def _centred(scan: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Slices above the brain are dropped, and the rest is padded."""
    scan = 4000 / scan.max() * scan[..., : shape[2]]
    margins = np.subtract(shape, scan.shape)
    return np.pad(scan, np.stack([margins // 2, margins - margins // 2], 1))


def _save(path: Path, scan: np.ndarray, voxel: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.rint(scan).astype(np.int16), np.diag([voxel, voxel, voxel, 1.0])), path)


def _save_dicom(folder: Path, scan: np.ndarray, voxel: float) -> None:
    folder.mkdir(parents=True)
    file = Dataset()
    file.update({"Modality": "MR", "SOPClassUID": MRImageStorage, "PatientID": "simulated", "SeriesNumber": 1})
    file.update({"StudyInstanceUID": generate_uid(entropy_srcs=["study"]), "SeriesInstanceUID": generate_uid()})
    file.update({"Columns": scan.shape[0], "Rows": scan.shape[1], "PixelSpacing": [voxel] * 2, "SliceThickness": voxel})
    file.update({"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1, "SamplesPerPixel": 1})
    file.update({"PhotometricInterpretation": "MONOCHROME2", "ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]})
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    for index, pixels in enumerate(scan.T):
        file.InstanceNumber, file.ImagePositionPatient = index + 1, [0, 0, index * voxel]
        file.SOPInstanceUID, file.PixelData = generate_uid(), pixels.astype("<i2").tobytes()
        file.save_as(folder / f"{index}.dcm", enforce_file_format=True)
