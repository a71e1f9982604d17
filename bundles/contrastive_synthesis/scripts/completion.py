"""What a segmenter needs beside the synthetic contrasts: the acquired ones on their grid, the mask, and the lists."""

import os
from collections.abc import Mapping
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nibabel.spatialimages import SpatialImage

from mrsynth.errors import MrsynthError, require_choice
from mrsynth.files import refuse_existing, replacing, write_json
from mrsynth.geometry import resample
from mrsynth.inference import Job
from mrsynth.intensity import AIR
from mrsynth.names import stem
from mrsynth.outputs import stamp_of
from mrsynth.reports.tables import write_csv
from mrsynth.volumes import Grid, Volume, image_of, read_grid, read_volume, write_image

from .preparation import Placement, uncropped

MASK = "brainmask"
DESCRIPTION = "Acquired and synthetic contrasts, completed by mrsynth. For research, not for diagnosis."


def mask_image(job: Job) -> SpatialImage:
    placement: Placement = job["placement"]
    record = {**stamp_of(job), "brain_extracted": placement.brain_extracted}
    return write_image(image_of(_head(placement), "mrsynth mask", record, np.uint8), job["outputs"][MASK])


def acquired_image(job: Job, name: str, is_ct: bool) -> SpatialImage:
    """A scan with its own values, resampled once. Where the skull was removed for the model, it is here too."""
    placement, registered, path = job["placement"], job["grids"][name], job["outputs"][name]
    grid, air = placement.slicing.grid, AIR * is_ct
    voxels = resample(Volume(read_volume(registered.stored).voxels - air, registered), grid)
    if placement.brain_extracted:
        voxels = voxels * _head(placement).voxels
    _write_transform(registered, path.with_name(f"{stem(path)}.tfm"))
    record = {**stamp_of(job), "synthetic": False, "contrast": name, "brain_extracted": placement.brain_extracted}
    return write_image(image_of(Volume(voxels + air, grid), f"mrsynth resampled {name}", record), path)


def _head(placement: Placement) -> Volume:
    return placement.slicing.unstack(uncropped(placement.head.to(torch.float32), placement))


def _write_transform(registered: Grid, path: Path) -> None:
    """As ITK resamples: from points of the output to points of the scan as it was given, in LPS."""
    import SimpleITK as sitk

    flip = np.diag([-1.0, -1, 1, 1])
    matrix, shift = nib.affines.to_matvec(
        flip @ read_grid(registered.stored).affine @ np.linalg.inv(registered.affine) @ flip
    )
    with replacing(path) as partial:
        sitk.WriteTransform(sitk.AffineTransform(matrix.ravel().tolist(), shift.tolist()), os.fspath(partial))


class Lists:
    """A completed folder's table, which says what is synthetic, and its datalist in the Decathlon's form."""

    def __init__(self, output_dir: str, overwrite: bool) -> None:
        self.folder = Path(str(output_dir))
        self.table, self.decathlon = self.folder / "subjects.csv", self.folder / "dataset.json"
        self.subjects: list[tuple[Job, dict[str, Path]]] = []
        is_ours = self.decathlon.is_file() and DESCRIPTION.encode() in self.decathlon.read_bytes()
        refuse_existing([] if is_ours else [self.table, self.decathlon], overwrite)

    @classmethod
    def if_asked(cls, complete: bool, output_dir: str | None, overwrite: bool) -> "Lists | None":
        require_choice("complete", complete, (True, False))
        if complete and output_dir is None:
            raise MrsynthError("complete turns a folder of subjects into another. Give both folders.")
        return cls(str(output_dir), overwrite) if complete else None

    def expect(self, jobs: list[Job]) -> None:
        self.subjects = [(job, dict(job["outputs"])) for job in jobs]

    def write(self, failures: Mapping[str, str]) -> None:
        """Of the subjects whose files are all there."""
        rows = []
        for job, paths in self.subjects:
            if job["name"] not in failures and all(path.exists() for path in paths.values()):
                files = {name: f"./{path.relative_to(self.folder).as_posix()}" for name, path in sorted(paths.items())}
                synthetic = [name for name in files if name not in (*job["sources"], MASK)]
                rows.append({"subject": job["name"], **files, "synthetic": " ".join(synthetic)})
        if not rows:
            return
        contrasts = [name for name in rows[0] if name not in ("subject", "synthetic", MASK)]
        entries = [{"subject": row["subject"], "image": [row[name] for name in contrasts]} for row in rows]
        write_json(
            self.decathlon, {"description": DESCRIPTION, "modality": dict(enumerate(contrasts)), "test": entries}
        )
        write_csv(self.table, rows)
