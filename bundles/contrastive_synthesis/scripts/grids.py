"""Which grid a synthetic contrast lies on."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np

from mrsynth.cohorts.examination import Examination
from mrsynth.common.errors import MrsynthError
from mrsynth.io.names import OTHER_NAMES, contrast_name
from mrsynth.io.volumes import Grid, Source, read_grid

WHOLE_BRAIN = 125.0
"""A scan that is at least so many mm deep in every direction can cover a brain."""
MILLIMETRE = "1mm"


def best_grid_first[Scan: Source](scans: Mapping[str, Scan]) -> dict[str, Scan]:
    """Finest first among those that cover the head, and then the slabs."""
    grids = {name: read_grid(scan) for name, scan in scans.items()}
    depths = {name: float((grid.spacing * grid.shape).min()) for name, grid in grids.items()}
    enough = min(WHOLE_BRAIN, 0.9 * max(depths.values(), default=0))
    ranked = sorted(scans, key=lambda name: (depths[name] < enough, round(grids[name].spacing.prod(), 3)))
    return {name: scans[name] for name in ranked}


def check_grid(grid: str | None, contrasts: Sequence[str]) -> None:
    if (
        grid
        and grid != MILLIMETRE
        and contrast_name(grid) not in (*OTHER_NAMES, *contrasts)
        and not Path(grid).exists()
    ):
        raise MrsynthError(f"grid is {grid!r}. Give {MILLIMETRE}, a file, or one of the contrasts.")


def reference_first(scans: Mapping[str, Source], grid: str | None, is_folder: bool) -> dict[str, Source]:
    """The others are registered to the first scan, so the one whose grid is wanted leads."""
    if grid is not None and contrast_name(grid) in scans:
        return {contrast_name(grid): scans[contrast_name(grid)], **scans}
    return best_grid_first(scans) if is_folder or grid == MILLIMETRE else dict(scans)


def output_grid(examination: Examination, reference: Source, grid: str | None, acquired: Mapping[str, Path]) -> Grid:
    """`grid` is 1mm, a contrast, a file, or None for the first scan's. `acquired` may hold further contrasts."""
    first = read_grid(reference)
    if grid is None or contrast_name(grid) in examination.scans:
        return first
    if grid == MILLIMETRE:
        return _millimetre_grid(first)
    if contrast_name(grid) not in acquired and not Path(grid).exists():
        raise MrsynthError(
            f"grid is {grid!r}. Give {MILLIMETRE}, a file, or one of {', '.join(acquired or examination.scans)}."
        )
    return read_grid(acquired.get(contrast_name(grid), grid))


def _millimetre_grid(grid: Grid) -> Grid:
    """The same field of view and direction."""
    if np.allclose(grid.spacing, 1, atol=1e-3):
        return grid
    shape = np.rint(grid.spacing * grid.shape).clip(min=1).astype(int)
    directions = grid.affine[:3, :3] / grid.spacing
    centre = nib.affines.apply_affine(grid.affine, np.subtract(grid.shape, 1) / 2)
    affine = nib.affines.from_matvec(directions, centre - directions @ (shape - 1) / 2)
    image = nib.Nifti1Image(np.broadcast_to(np.float32(0), shape), affine, extra={"name": grid.name})
    return read_grid(image)
