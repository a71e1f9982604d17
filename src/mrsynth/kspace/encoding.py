"""Where an acquisition's slices, readout and phase encoding lie."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import nibabel as nib
import numpy as np
from torch import Tensor

from ..common.errors import MrsynthError
from ..imaging.geometry import PLANES, Slicing

Direction = Literal["lr", "ap", "si"]
DIRECTIONS = get_args(Direction)
"""The directions are in the order of a volume's axes."""


@dataclass(frozen=True)
class Encoding:
    """A grid seen as (slice, readout, phase encoding). `axes` gives each one's place in `DIRECTIONS`."""

    shape: tuple[int, ...]
    affine: np.ndarray
    axes: tuple[int, ...]

    @classmethod
    def of(cls, slicing: Slicing, phase_encode: str | None = None) -> Self:
        """Phase encoding runs left to right, or in sagittal slices front to back, unless it is given."""
        axes = slicing.order
        if phase_encode is not None:
            if DIRECTIONS[slicing.axis] == phase_encode:
                raise MrsynthError(
                    f"{slicing.grid.name} has {PLANES[slicing.axis]} slices, which {phase_encode} runs across. "
                    f"Encode along {' or '.join(DIRECTIONS[axis] for axis in axes[1:])}, or choose another plane."
                )
            axes = [axes[0], *sorted(axes[1:], key=lambda axis: DIRECTIONS[axis] == phase_encode)]
        return cls(tuple(slicing.grid.shape[axis] for axis in axes), slicing.grid.affine[:, [*axes, 3]], tuple(axes))

    @property
    def spacing(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    @property
    def field_of_view(self) -> list[float]:
        """The lengths in mm along the readout, along the phase encoding, and across one slice."""
        thickness, readout, phase = self.spacing.tolist()
        return [readout * self.shape[1], phase * self.shape[2], thickness]

    def orient(self, stack: Tensor) -> Tensor:
        """Turn a `Slicing`'s (..., row, column) into (..., readout, phase encoding)."""
        return stack if self.axes[1] > self.axes[2] else stack.mT
