"""The demo: both shipped models on a simulated head, as one self-contained page."""

import base64
import io
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import nibabel as nib
import numpy as np
from matplotlib.image import imsave

from ..errors import MrsynthError
from ..files import write_text
from ..progress import log
from ..verbs import sample_phase, synthesize_contrast
from ..volumes import write_image
from .head import simulate_head

TITLE = "mrsynth demo"
PHASE_SAMPLES = 3
CUTS = {"axial": (2, 95), "coronal": (1, 112)}
"""The axis and index of each picture. Both cut through the simulated lesion."""


@dataclass(frozen=True)
class Picture:
    caption: str
    png: str
    """In base 64."""


def write_demo(folder: Path) -> Path:
    """Write the volumes and the page, and return the page's path. Only an earlier demo is ever replaced."""
    page = folder / "report.html"
    is_ours = page.is_file() and f"<title>{TITLE}</title>".encode() in page.read_bytes()
    if not is_ours and (page.exists() or any(folder.glob("simulated_*"))):
        raise MrsynthError(f"{folder} holds files that the demo would replace. Choose another folder with --out.")
    write_text(page, _render(contrast=[], phase=[]))

    log.info("Simulating a head")
    head = simulate_head()
    paths = {name: folder / f"simulated_{name}.nii.gz" for name in ("t1ce", "flair", "t2")}
    for name, path in paths.items():
        write_image(head[name], path)
    log.info("Making T2 from T1ce and FLAIR")
    sources = {name: paths[name] for name in ("t1ce", "flair")}
    t2 = synthesize_contrast(sources, "t2", out=folder / "simulated_t2_synthetic.nii.gz", overwrite=True)
    log.info("Drawing %d phases", PHASE_SAMPLES)
    phases = sample_phase(paths["t1ce"], PHASE_SAMPLES, out=folder, overwrite=True)

    contrast = {
        "T1ce, given": head["t1ce"],
        "FLAIR, given": head["flair"],
        "T2, synthetic": t2,
        "T2, held back": head["t2"],
    }
    phase = {"Magnitude, given": head["t1ce"], **{f"Phase {index}": image for index, image in enumerate(phases)}}
    write_text(page, _render(contrast=_pictures(contrast), phase=_pictures(phase)))
    return page


def _pictures(images: dict[str, nib.Nifti1Image]) -> list[Picture]:
    """One row of pictures for each plane."""
    pictures = []
    for plane, (axis, index) in CUTS.items():
        for caption, image in images.items():
            pixels = image.get_fdata(dtype=np.float32).take(index, axis).T
            is_phase = caption.startswith("Phase")
            low, high = (-np.pi, np.pi) if is_phase else (0, float(np.percentile(pixels, 99.7)))
            png = io.BytesIO()
            imsave(png, pixels, low, high, "twilight" if is_phase else "gray", format="png", origin="lower")
            pictures.append(Picture(f"{caption} ({plane})", base64.b64encode(png.getvalue()).decode()))
    return pictures


def _render(**sections: list[Picture]) -> str:
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True).render(title=TITLE, **sections)
