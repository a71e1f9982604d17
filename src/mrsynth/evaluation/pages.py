"""HTML pages. Whatever fills a template is escaped."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.image import imsave

from ..io.files import refuse_existing, write_text

TEMPLATES = Path(__file__).with_name("templates")


def phase_colours(phase: np.ndarray) -> np.ndarray:
    """Radians as (..., 3) bytes of a cyclic colour map."""
    return colormaps["twilight"](phase / (2 * np.pi) + 0.5, bytes=True)[..., :3]


@dataclass(frozen=True)
class Picture:
    """A slice (rows, columns), shown with its first row at the bottom. `png` is in base 64."""

    caption: str
    png: str

    @classmethod
    def of_magnitude(cls, caption: str, pixels: np.ndarray, white: float | None = None) -> Self:
        white = white or float(np.percentile(pixels, 99.7)) or 1
        return cls._of_colours(caption, colormaps["gray"](pixels / white, bytes=True))

    @classmethod
    def of_phase(cls, caption: str, pixels: np.ndarray) -> Self:
        return cls._of_colours(caption, phase_colours(pixels))

    @classmethod
    def of_error(cls, caption: str, pixels: np.ndarray, limit: float) -> Self:
        return cls._of_colours(caption, colormaps["RdBu_r"](pixels / (2 * limit) + 0.5, bytes=True))

    @classmethod
    def _of_colours(cls, caption: str, colours: np.ndarray) -> Self:
        png = io.BytesIO()
        imsave(png, np.ascontiguousarray(colours[::-1]), format="png")
        return cls(caption, base64.b64encode(png.getvalue()).decode())


def claim_report(output_dir: Path, overwrite: bool, *tables: str) -> list[Path]:
    """The paths of a report's page and tables, once it is sure that they replace nothing unasked."""
    paths = [output_dir / name for name in ("report.html", *tables)]
    refuse_existing(paths, overwrite)
    return paths


def write_page(path: Path, template: Path, **content: Any) -> None:
    """Fill a template, which may extend `base.html`."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]), autoescape=True)
    write_text(path, environment.get_template(template.name).render(content))
