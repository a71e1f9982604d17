"""From magnitude and phase files to the slices that the networks see, in training and inference alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mrsynth.common.errors import MrsynthError
from mrsynth.common.seeds import derive_seed
from mrsynth.imaging.fingerprint import fingerprint
from mrsynth.imaging.geometry import Slicing, bounding_box, resize, same_grid
from mrsynth.imaging.intensity import signal_values
from mrsynth.imaging.phase_units import measured, to_radians
from mrsynth.imaging.physics import TISSUE, noise_level
from mrsynth.io.volumes import Source, read_volume
from mrsynth.kspace.input_noise import InputNoise
from mrsynth.nn.batching import slabs


def tissue_weight(magnitude: Tensor) -> Tensor:
    """Rises from 0 to 1 around the threshold of tissue."""
    return ((magnitude - TISSUE / 2) / TISSUE).clamp(0, 1)


def square(stack: Tensor, matrix: int) -> Tensor:
    """Centre (..., rows, columns) on `matrix` by `matrix` zeros."""
    rows, columns = matrix - stack.shape[-2], matrix - stack.shape[-1]
    return F.pad(stack, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])


@dataclass(frozen=True)
class MagnitudeScan:
    """A magnitude volume as (slices, rows, columns), in units of its peak: the 99th percentile of its signal."""

    magnitude: Tensor
    slicing: Slicing
    peak: float
    fingerprint: str

    @classmethod
    def read(cls, source: Source, plane: str | None, force: bool = False) -> Self:
        volume = read_volume(source)
        slicing = Slicing.of(volume.grid, plane)
        peak = float(np.percentile(signal_values(volume, force), 99, overwrite_input=True))
        mark = fingerprint(volume)
        return cls(slicing.stack(volume.voxels).div_(peak).clamp_(min=0), slicing, peak, mark)

    def working_size(self, matrix: int) -> tuple[int, int]:
        """A slice's shape in square pixels, with `matrix` of them across the longer side.

        The networks always see this scale, so one anatomy gets the same kind of field at any resolution.
        """
        return self.slicing.size_at(self.slicing.field_of_view.max() / matrix)

    def working(self, stack: Tensor, matrix: int) -> Tensor:
        return resize(stack, self.working_size(matrix))

    def working_magnitude(self, matrix: int) -> Tensor:
        return self.working(self.magnitude, matrix).clamp(min=0)

    @cached_property
    def input_noise(self) -> InputNoise:
        return InputNoise.of(self.magnitude)

    def phase_noise(self) -> float:
        """The level of the phase's noise. Tissue tells it better than air, since fine anatomy roughens phase too."""
        tissue = self.magnitude > TISSUE
        box = bounding_box(tissue, margin=1)  # The filter reaches this far.
        return noise_level(self.magnitude[box], tissue[box])

    def read_phase(self, source: Source) -> tuple[Tensor, Tensor]:
        """This scan's measured phase in radians, and where it was measured."""
        phase = read_volume(source, "phase")
        if not same_grid(phase.grid, self.slicing.grid):
            raise MrsynthError(f"{phase.grid.name} is not on the grid of {self.slicing.grid.name}. Give its own phase.")
        radians = to_radians(phase, self.slicing.unstack(self.magnitude > TISSUE).voxels)
        return self.slicing.stack(radians), self.slicing.stack(measured(phase))

    def example(self, phase: Tensor, known: Tensor, matrix: int) -> Tensor:
        """Magnitude, phase and the phase's weight, as (slices, 3, matrix, matrix)."""

        def slab(part: slice) -> Tensor:
            own, angle = self.magnitude[part], phase[part]
            magnitude = self.working(own, matrix).clamp(min=0)
            # Phase is resampled as a complex signal: an angle cannot be averaged across a wrap.
            real, imaginary = (self.working(own * factor, matrix) for factor in (angle.cos(), angle.sin()))
            weight = tissue_weight(magnitude) * (self.working(known[part].float(), matrix) > 0.9)
            return square(torch.stack([magnitude, torch.atan2(imaginary, real), weight], 1), matrix)

        return torch.cat([slab(part) for part in slabs(phase.shape)])

    def identity(self, subject: str) -> str:
        """Tells scans apart, by their name in a folder and by the order of their brightest blocks.

        That order is the same for any axis order, type and scale that the scan was saved in.
        """
        blocks = F.adaptive_avg_pool3d(self.magnitude[None], np.minimum(self.magnitude.shape, 5).tolist())
        return f"{derive_seed(subject, blocks.flatten().argsort(descending=True, stable=True)[:16].tolist()):014x}"
