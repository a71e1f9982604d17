"""The demo: both shipped models on a simulated head, as one self-contained page."""

from pathlib import Path

import nibabel as nib
import numpy as np

from ...common.errors import MrsynthError
from ...common.progress import log
from ...evaluation.pages import Picture, write_page
from ...io.volumes import write_image
from ..synthesis import sample_phase, synthesize_contrast
from .head import simulate_head

TITLE = "mrsynth demo"
TEMPLATE = Path(__file__).with_name("page.html")
PHASE_SAMPLES = 3
CUTS = {"axial": (2, 95), "coronal": (1, 112)}
"""The axis and index of each picture. Both cut through the simulated lesion."""


def write_demo(folder: Path) -> Path:
    """Write the volumes and the page, and return the page's path. Only an earlier demo is ever replaced."""
    page = folder / "report.html"
    is_ours = page.is_file() and f"<title>{TITLE}</title>".encode() in page.read_bytes()
    if not is_ours and (page.exists() or any(folder.glob("simulated_*"))):
        raise MrsynthError(f"{folder} holds files that the demo would replace. Choose another folder with --out.")
    write_page(page, TEMPLATE, title=TITLE)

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
    write_page(page, TEMPLATE, title=TITLE, contrast=_pictures(contrast), phase=_pictures(phase))
    return page


def _pictures(images: dict[str, nib.Nifti1Image]) -> list[Picture]:
    """One row of pictures for each plane."""
    pictures = []
    for plane, (axis, index) in CUTS.items():
        for caption, image in images.items():
            pixels = image.get_fdata(dtype=np.float32).take(index, axis).T
            draw = Picture.of_phase if caption.startswith("Phase") else Picture.of_magnitude
            pictures.append(draw(f"{caption} ({plane})", pixels))
    return pictures
