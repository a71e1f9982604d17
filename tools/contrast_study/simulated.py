"""Simulated heads in the layouts of IXI and of paired MR and CT. They all share one anatomy."""

from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from mrsynth.api.demo.head import simulate_head
from mrsynth.io.volumes import write_image

CONTRASTS = {"ixi": ("pd", "t2", "mra"), "ct": ("t1", "ct")}


def write_subjects(folder: Path, recipe: str, count: int, voxel: int) -> None:
    """As in the real sets the skull is on, the MRA is a slab, and the head moved before the MRA or the CT."""
    for seed in range(count):
        random = np.random.default_rng(seed)
        turn = Rotation.from_rotvec(random.normal(0, 2, 3), degrees=True).as_matrix()
        motion = nib.affines.from_matvec(turn, random.normal(0, 3, 3))
        for name, image in simulate_head(seed, voxel, skull=True, contrasts=CONTRASTS[recipe]).items():
            image = image.slicer[:, :, 50 // voxel : 130 // voxel] if name == "mra" else image
            affine = motion @ image.affine if name in ("mra", "ct") else image.affine
            ixi = f"IXI-{name.upper()}/IXI{seed:03d}-Simulated-{name.upper()}.nii.gz"
            path = folder / (ixi if recipe == "ixi" else f"simulated{seed:03d}/{name}.nii.gz")
            write_image(
                nib.Nifti1Image(
                    np.rint(np.asarray(image.dataobj) * (1 if name == "ct" else 10)).astype(np.int16), affine
                ),
                path,
            )
