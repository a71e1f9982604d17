"""What PSNR hides: blur, lesions that were lost or invented, and whether the uncertainty tells the truth."""

import numpy as np
from scipy import ndimage

from mrsynth.evaluation.tables import Row

DEPTH, SHELL, LESION_MARGIN, EDGE_SMOOTHING = 5.0, 3.0, 2.0, 0.7
"""In mm: from the brain's outline to its deep part, the tissue around a lesion, what still belongs to a lesion, and
the smoothing that leaves noise out of edges."""
LEAST_VOLUME = 15.0
"""A lesion of fewer mm³ than this is not counted."""
LEAST_CONTRAST = 0.05
"""A lesion that differs less from the tissue around it does not show in that contrast, and is not counted."""


def grown(mask: np.ndarray, millimetres: float, spacing: np.ndarray, outside: bool = False) -> np.ndarray:
    """Dilate by a city-block distance, in which a thick axis takes part in fewer steps."""
    counts = np.rint(millimetres / spacing).astype(int)
    for step in range(counts.max()):
        padded, mask = np.pad(mask, 1, constant_values=outside), mask.copy()
        for axis in np.flatnonzero((step + 1) * counts // counts.max() > step * counts // counts.max()):
            for shift in (-1, 1):
                mask |= np.roll(padded, shift, axis)[1:-1, 1:-1, 1:-1]
    return mask


def deep_part(brain: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The brain without its outline, whose edges and errors would outweigh all others."""
    return ~grown(~brain, DEPTH, spacing, outside=True)


def sharpness(acquired: np.ndarray, synthetic: np.ndarray, deep: np.ndarray, spacing: np.ndarray) -> float:
    """The mean strength of edges, over the acquired scan's."""

    def strength(image: np.ndarray) -> float:
        widths = np.maximum(EDGE_SMOOTHING / spacing, 0.4)  # A narrower Gaussian has no slope between voxels.
        slopes = (ndimage.gaussian_filter(image, widths, order)[deep] for order in np.eye(3, dtype=int))
        return float(np.sqrt(sum((slope / size) ** 2 for slope, size in zip(slopes, spacing, strict=True))).mean())

    return strength(synthetic) / max(strength(acquired), 1e-12)


def invented(acquired: np.ndarray, synthetic: np.ndarray, healthy: np.ndarray, median: float) -> int:
    """How many healthy voxels are a quarter above the median, and a quarter of it above the acquired scan."""
    return int((healthy & (synthetic > 1.25 * median) & (synthetic - acquired > 0.25 * median)).sum())


def lesion_fates(
    acquired: np.ndarray, synthetic: np.ndarray, lesions: np.ndarray, median: float, spacing: np.ndarray
) -> Row:
    """The shares of lesions that keep half of their contrast, that lose more, and of those whose contrast turns."""
    tissue = (acquired > median / 2) & ~grown(lesions, spacing.min(), spacing)
    pieces, reach, ratios = ndimage.label(lesions, np.ones((3, 3, 3)))[0], np.ceil(SHELL / spacing).astype(int), []
    for number, tight in enumerate(ndimage.find_objects(pieces), 1):
        box = tuple(slice(max(side.start - by, 0), side.stop + by) for side, by in zip(tight, reach, strict=True))
        lesion = pieces[box] == number
        shell = grown(lesion, SHELL, spacing) & tissue[box]
        if round(lesion.sum() * spacing.prod(), 2) < LEAST_VOLUME or not shell.any():
            continue
        real, made = (
            image[box][lesion].mean() / max(np.median(image[box][shell]), 1e-6 * median) - 1
            for image in (acquired, synthetic)
        )
        if abs(real) >= LEAST_CONTRAST:
            ratios.append(made / real)
    if not ratios:
        return {"lesions": 0}
    kept, inverted = float(np.mean(np.array(ratios) >= 0.5)), float(np.mean(np.array(ratios) < 0))
    return {"lesions": len(ratios), "kept": kept, "lost": 1 - kept, "inverted": inverted}


def coverage(error: np.ndarray, sd: np.ndarray) -> float:
    """The share of errors within 1.645 standard deviations, which is 0.9 where those are right."""
    return float(np.mean(np.abs(error) <= 1.645 * sd))


def ranking(error: np.ndarray, sd: np.ndarray) -> float:
    """The error of the least sure tenth over that of the surest half, as root mean squares. 1 is no skill."""
    squares = error[np.argsort(sd, kind="stable")] ** 2
    return float(np.sqrt(squares[len(sd) * 9 // 10 :].mean() / max(squares[: (len(sd) + 1) // 2].mean(), 1e-12)))
