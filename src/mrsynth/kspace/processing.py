"""Signs that a magnitude image (slices, rows, columns) was processed in ways that flatter a reconstructor."""

from torch import Tensor

from ..physics import fine_detail


def looks_masked(magnitude: Tensor) -> bool:
    """Air is noise, which is rarely zero. Skull stripping and masking make it exactly zero."""
    return int(magnitude.count_nonzero()) < 0.9 * magnitude.numel()


def looks_zero_filled(magnitude: Tensor, tissue: Tensor) -> bool:
    """Zero filling and interpolation leave far less detail between neighbours than between every second pixel.

    The ratio is 1 for noise, 0.15 for noise zero-filled to twice its size, and about 0.5 for a scan as acquired.
    """
    return fine_detail(magnitude, tissue) < 0.25 * fine_detail(magnitude[:, ::2, ::2], tissue[:, ::2, ::2])
