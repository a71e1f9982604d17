"""What a segmenter needs beside the synthetic contrasts: the acquired ones on their grid, the mask, and the lists."""

import os
from collections.abc import Mapping
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nibabel.spatialimages import SpatialImage

from mrsynth.evaluation.tables import write_csv
from mrsynth.imaging.geometry import resample
from mrsynth.imaging.intensity import AIR
from mrsynth.io.axes import FLIP_LPS
from mrsynth.io.files import refuse_existing, replacing, write_json
from mrsynth.io.names import stem
from mrsynth.io.volumes import Grid, Volume, image_of, read_grid, read_volume, write_image

from ..preparation import Placement, uncropped
from .planning import MASK, ContrastJob

DESCRIPTION = "Acquired and synthetic contrasts, completed by mrsynth. For research, not for diagnosis."


def mask_image(job: ContrastJob, placement: Placement) -> SpatialImage:
    record = {**job.stamped(), "brain_extracted": placement.brain_extracted}
    return write_image(image_of(_head(placement), "mrsynth mask", record, np.uint8), _path(job, MASK))


def acquired_image(job: ContrastJob, name: str, registered: Grid, placement: Placement, is_ct: bool) -> SpatialImage:
    """A scan with its own values, resampled once. Where the skull was removed for the model, it is here too."""
    grid, air, path = placement.slicing.grid, AIR * is_ct, _path(job, name)
    voxels = resample(Volume(read_volume(registered.stored).voxels - air, registered), grid)
    if placement.brain_extracted:
        voxels = voxels * _head(placement).voxels
    _write_transform(registered, path.with_name(f"{stem(path)}.tfm"))
    record = {**job.stamped(), "synthetic": False, "contrast": name, "brain_extracted": placement.brain_extracted}
    return write_image(image_of(Volume(voxels + air, grid), f"mrsynth resampled {name}", record), path)


def _path(job: ContrastJob, name: str) -> Path:
    path = job.outputs[name]
    assert path, "Completing a subject needs a folder."
    return path


def _head(placement: Placement) -> Volume:
    return placement.slicing.unstack(uncropped(placement.head.to(torch.float32), placement))


def _write_transform(registered: Grid, path: Path) -> None:
    """The transform leads from points of the output to points of the given scan in LPS, as ITK needs it to resample."""
    import SimpleITK as sitk

    matrix, shift = nib.affines.to_matvec(
        FLIP_LPS @ read_grid(registered.stored).affine @ np.linalg.inv(registered.affine) @ FLIP_LPS
    )
    with replacing(path) as partial:
        sitk.WriteTransform(sitk.AffineTransform(matrix.ravel().tolist(), shift.tolist()), os.fspath(partial))


class Lists:
    """A completed folder's table, which says what is synthetic, and its datalist in the Decathlon's form."""

    def __init__(self, folder: Path, overwrite: bool, jobs: list[ContrastJob]) -> None:
        self.folder = folder
        self.table, self.decathlon = self.folder / "subjects.csv", self.folder / "dataset.json"
        self.subjects = [(job, {name: _path(job, name) for name in job.outputs}) for job in jobs]
        is_ours = self.decathlon.is_file() and DESCRIPTION.encode() in self.decathlon.read_bytes()
        refuse_existing([] if is_ours else [self.table, self.decathlon], overwrite)

    def write(self, failures: Mapping[str, str]) -> None:
        """List the subjects whose files are all there."""
        rows = []
        for job, paths in self.subjects:
            if job.name not in failures and all(path.exists() for path in paths.values()):
                files = {name: f"./{path.relative_to(self.folder).as_posix()}" for name, path in sorted(paths.items())}
                synthetic = [name for name in files if name not in (*job.sources, MASK)]
                rows.append({"subject": job.name, **files, "synthetic": " ".join(synthetic)})
        if not rows:
            return
        contrasts = [name for name in rows[0] if name not in ("subject", "synthetic", MASK)]
        entries = [{"subject": row["subject"], "image": [row[name] for name in contrasts]} for row in rows]
        write_json(
            self.decathlon, {"description": DESCRIPTION, "modality": dict(enumerate(contrasts)), "test": entries}
        )
        write_csv(self.table, rows)
