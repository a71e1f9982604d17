"""A simulated head: contrasts from the signal equations on real anatomy, with a lesion, a bias field and noise.

Grey and white matter are the MNI152 template's (Fonov 2011), as nilearn ships it, so all heads share one anatomy.
Fluid, vessels, the lesion and the skull are drawn here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Tissue:
    """Relaxation times are in ms at 3 T. `enhanced_t1` holds after contrast agent, in tissue that takes it up.

    `flowing` blood is fresh at each excitation.
    """

    density: float
    t1: float
    t2: float
    hounsfield: float
    enhanced_t1: float | None = None
    flowing: bool = False


TISSUES = {
    "white": Tissue(0.70, 850, 70, 28),
    "grey": Tissue(0.82, 1300, 95, 38),
    "fluid": Tissue(1.00, 4000, 1500, 6),
    "oedema": Tissue(0.85, 1400, 170, 20),
    "rim": Tissue(0.85, 1500, 130, 42, enhanced_t1=350),
    "necrosis": Tissue(0.95, 2400, 300, 15),
    "vessel": Tissue(0.85, 1700, 40, 45, enhanced_t1=300, flowing=True),
    "bone": Tissue(0.08, 400, 10, 1100),
    "scalp": Tissue(0.90, 400, 80, -60),
}
CONTRASTS = ("t1", "t1ce", "t2", "flair")
LABELS = {"necrosis": 1, "oedema": 2, "rim": 4}


def signal(tissue: Tissue, contrast: str) -> float:
    """Spoiled gradient echo for T1, T1ce and MRA, spin echo for T2 and PD, and inversion recovery for FLAIR.

    CT is in HU above air.
    """
    if contrast == "ct":
        return tissue.hounsfield + 1000
    if contrast in ("t2", "pd"):
        return tissue.density * (1 - np.exp(-5000 / tissue.t1)) * np.exp(-(90 if contrast == "t2" else 8) / tissue.t2)
    if contrast == "flair":
        recovery = 1 - 2 * np.exp(-2370 / tissue.t1) + np.exp(-9000 / tissue.t1)
        return tissue.density * abs(recovery) * np.exp(-110 / tissue.t2)
    t1 = tissue.enhanced_t1 if contrast == "t1ce" and tissue.enhanced_t1 else tissue.t1
    decay, flip = 0 if contrast == "mra" and tissue.flowing else np.exp(-20 / t1), np.radians(25)
    return tissue.density * np.sin(flip) * (1 - decay) / (1 - np.cos(flip) * decay)


def simulate_head(
    seed: int = 0, voxel: int = 1, *, skull: bool = False, contrasts: Sequence[str] = CONTRASTS
) -> dict[str, nib.Nifti1Image]:
    """Scans with voxels of `voxel` mm. The seed moves the lesion, the bias fields and the noise.

    `contrasts` may also hold pd, mra, ct, and seg for the lesion's labels as BraTS numbers them.
    """
    random = np.random.default_rng(seed)
    grey, white, affine = _template(voxel)
    position = np.ix_(
        *(voxel * np.arange(size, dtype=np.float32) + float(affine[axis, 3]) for axis, size in enumerate(grey.shape))
    )
    fractions = _anatomy(grey, white, voxel, skull)
    brain = fractions["grey"] + fractions["white"] + fractions["fluid"]
    for name, share in _drawn_structures(position, random).items():
        share = share * brain * (white + 0.3 * grey if name == "oedema" else 1)
        fractions = {other: fraction * (1 - share) for other, fraction in fractions.items()} | {name: share}
    head = sum(fractions.values()) > 0.01

    images = {}
    for contrast in contrasts:
        if contrast == "seg":
            labels = np.select([fractions[name] > 0.5 for name in LABELS], list(LABELS.values()))
            images[contrast] = nib.Nifti1Image(labels.astype(np.uint8), affine)
            continue
        clean = np.sum([float(signal(TISSUES[name], contrast)) * share for name, share in fractions.items()], axis=0)
        if contrast == "ct":
            images[contrast] = nib.Nifti1Image(
                clean - 1000 + 4 * random.standard_normal(grey.shape, np.float32), affine
            )
            continue
        bias = np.exp(sum(np.float32(random.normal(0, 0.0006)) * axis for axis in position))
        real, imaginary = 0.02 * np.median(clean[head]) * random.standard_normal((2, *grey.shape), np.float32)
        magnitude = np.hypot(clean * bias + real, imaginary)
        images[contrast] = nib.Nifti1Image(1000 * (magnitude if skull else magnitude * head), affine)
    return images


@cache
def _template(voxel: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Importing nilearn takes seconds, and only its files are needed."""
    spec = find_spec("nilearn")
    assert spec is not None
    folder = Path(str(spec.origin)).parent / "datasets/data"
    files = (folder / f"mni_icbm152_{part}_tal_nlin_sym_09a_converted.nii.gz" for part in ("gm", "wm"))
    grey, white = (nib.Nifti1Image.from_filename(file).slicer[::voxel, ::voxel, ::voxel] for file in files)
    maps = [image.get_fdata(dtype=np.float32) for image in (grey, white)]
    return maps[0] / maps[0].max(), maps[1] / maps[1].max(), grey.affine


def _anatomy(grey: np.ndarray, white: np.ndarray, voxel: int, skull: bool) -> dict[str, np.ndarray]:
    """Each tissue's share of each voxel. Fluid fills what the brain's outline leaves free."""
    outline = ndimage.binary_fill_holes(ndimage.gaussian_filter(grey + white, 3 / voxel) > 0.35)
    fractions = {"grey": grey * outline, "white": white * outline, "fluid": (1 - grey - white).clip(0) * outline}
    if skull:
        depth = voxel * ndimage.distance_transform_edt(~outline)
        fractions["bone"] = ((depth > 0) & (depth <= 6)).astype(np.float32)
        fractions["scalp"] = ((depth > 6) & (depth <= 12)).astype(np.float32)
    return fractions


def _drawn_structures(position: tuple[np.ndarray, ...], random: np.random.Generator) -> dict[str, np.ndarray]:
    """A ring-enhancing lesion in its oedema, and a winding vessel in each hemisphere. Later ones cover earlier ones."""
    x, y, z = position
    centre = float(random.choice([-30, 30])), random.uniform(-40, 20), random.uniform(22, 30)
    radius = np.sqrt(sum((axis - middle) ** 2 for axis, middle in zip(position, centre, strict=True)))
    radius = radius + 1.5 * np.sin(x / 5) * np.cos(y / 6)
    from_vessel = np.hypot(np.abs(x) - 42 - 4 * np.sin(z / 9), y - 5 + z / 2)
    edges = {"vessel": 1.5 - from_vessel, "oedema": (25 - radius) / 3, "rim": 12 - radius, "necrosis": 8 - radius}
    return {name: (0.5 + edge).clip(0, 1) for name, edge in edges.items()}
