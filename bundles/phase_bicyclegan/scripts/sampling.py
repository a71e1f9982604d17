"""From what a generator draws to the phase that a scanner would record."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.formats.parameters import ScanParameters
from mrsynth.formats.sidecars import read_parameters
from mrsynth.geometry import resize
from mrsynth.hardware import slabs
from mrsynth.inference import Job
from mrsynth.physics import NOISE_FLOOR, TISSUE, TURN, mean_angle, noise_angle, noise_level, wrap
from mrsynth.volumes import Source

from .conditions import condition
from .preparation import Scan, tissue_weight
from .representations import Representation
from .sequences import Choice, Chooser

ENCODED = "encoded"
SMOOTHING = 2.0
"""Across slices, in mm: the standard deviation that removes the flicker between thin ones."""


class Sampler:
    """Draws each z, and finishes what the generator makes of it.

    `spread` is z's standard deviation. Below the training's 1, it avoids the tails, whose fields are steeper than
    measured ones. A conditioned generator has a `chooser`. For any other, `echo_time`, in ms, scales the field from the
    `usual_echo_time` of its training data. The level of phase noise is measured in "air and tissue", or in "tissue".
    `echo_shift` is how far, in samples of k-space, an echo typically lies off the centre along each axis.
    """

    def __init__(
        self,
        representation: Representation,
        latent: int,
        spread: float,
        echo_time: float | None,
        usual_echo_time: float | None,
        trained_echo_times: Sequence[float],
        anatomy: str,
        model: str,
        chooser: Chooser | None = None,
        conditioned: bool = False,
        noise_from: str = "tissue",
        echo_shift: float = 0.0,
    ) -> None:
        require_number("spread", spread, 0, 4)
        require_number("echo_shift", echo_shift, 0, 32)
        require_choice("noise_from", noise_from, ("air and tissue", "tissue"))
        self.latent, self.spread, self.noise_from, self.echo_shift = latent, spread, noise_from, echo_shift
        self.is_field, self.scale, self.chooser = representation.is_field, 1.0, chooser if conditioned else None
        if not conditioned and chooser and (chooser.given.sequence or chooser.given.field_strength):
            raise MrsynthError(
                "This model knows no sequence or field strength. Leave them out, or use the shipped one."
            )
        if echo_time is not None:
            require_number("echo_time, in ms,", echo_time, 0.1, 500)
        if echo_time is not None and not conditioned:
            if usual_echo_time is None or not self.is_field:
                raise MrsynthError("echo_time needs a model that draws a field, and that learnt from known echo times.")
            self.scale = echo_time / usual_echo_time
        self.echo_time = echo_time
        self.provenance: dict[str, Any] = {
            "model": model,
            "trained_anatomy": anatomy,
            "trained_echo_times_ms": list(trained_echo_times),
        }

    def random_code(self, generator: torch.Generator) -> Tensor:
        return self.spread * torch.randn(self.latent, generator=generator)

    def stated(self, source: Source, part: str = "magnitude") -> ScanParameters:
        """What a scan's header says, if the model has any use for it."""
        return read_parameters(source, part) if self.chooser else ScanParameters()

    def choices(self, stated: ScanParameters) -> list[Choice]:
        """What the samples of a scan take turns among."""
        return self.chooser.choices(stated) if self.chooser else [Choice(ScanParameters(None, self.echo_time), "model")]

    def usual_condition(self) -> Tensor:
        """For a scan that states nothing. Of both sequences, it is the gradient echo's."""
        return condition(self.choices(ScanParameters())[-1].parameters)

    def record(self, job: Job, key: int | str) -> dict[str, Any]:
        return self.provenance | job["choices"][key].record

    def noise_of(self, scan: Scan) -> float:
        if self.noise_from == "tissue":
            return noise_level(scan.magnitude, scan.magnitude > TISSUE)
        return max(scan.input_noise.finest, NOISE_FLOOR)

    def phase(self, job: Job, key: int | str, noisy: bool = True) -> Tensor:
        """One sample of a job that has been through the generator, as (slices, rows, columns)."""
        scan, drawn = job["scan"], job["pred"][list(job["outputs"]).index(key)]
        if self.is_field:
            drawn = joined(drawn, job["working"], scan.slicing.spacing[0])
        like = job["like"] if key == ENCODED else None
        return self.observed(drawn, scan.magnitude, job["noise"] * noisy, job["streams"][key], like)

    def observed(
        self,
        drawn: Tensor,
        magnitude: Tensor,
        noise: float,
        generator: torch.Generator,
        like: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """Bring slices to the magnitude's matrix. A field also gets an offset and any noise, and is wrapped.

        The offset is random, with a random ramp; or it fits `like`: measured phase, and where it was measured.
        """
        if not self.is_field:
            return torch.atan2(resize(drawn.sin(), magnitude.shape[1:]), resize(drawn.cos(), magnitude.shape[1:]))
        field, size = self.scale * drawn, magnitude.shape[1:]
        if like is None:
            offset = TURN * torch.rand((), generator=generator)
            if self.echo_shift:
                offset = offset + ramp(size, self.echo_shift * torch.randn(2, generator=generator))
        else:
            offset = mean_angle(like[0] - resize(field, size), tissue_weight(magnitude) * like[1], (0, 1, 2))[0]
        if not noise:
            return wrap(resize(field, size) + offset)
        normal, phase = torch.randn(2, *magnitude.shape, generator=generator), torch.empty(magnitude.shape)
        for part in slabs(magnitude.shape):
            angle = noise_angle(magnitude[part] / noise, normal[:, part])
            phase[part] = wrap(angle.add_(resize(field[part], size)).add_(offset))
        return phase


def ramp(size: Sequence[int], shift: Tensor) -> Tensor:
    """The phase (rows, columns) that moves k-space by `shift` samples, as gradient delays and eddy currents do."""
    rows, columns = (
        TURN * turns * (torch.arange(count) / count - 0.5) for count, turns in zip(size, shift, strict=True)
    )
    return rows[:, None] + columns


def conditions_of(choices: Iterable[Choice]) -> Tensor:
    return torch.stack([condition(choice.parameters) for choice in choices])


def joined(field: Tensor, magnitude: Tensor, thickness: float) -> Tensor:
    """Make one field of slices (slices, rows, columns) that were drawn apart, each with an offset of its own."""
    weight = tissue_weight(magnitude) + 1e-6
    shared = torch.minimum(weight[1:], weight[:-1])
    jumps = (field.diff(dim=0) * shared).sum((1, 2)) / shared.sum((1, 2))
    field = field - torch.cat([jumps.new_zeros(1), jumps.cumsum(0)])[:, None, None]
    drawn = magnitude.any((1, 2), keepdim=True) + 1e-6
    sums, counts = (gaussian_filter1d(x.numpy(), SMOOTHING / thickness, axis=0) for x in (field * drawn, drawn))
    return torch.from_numpy(sums / counts)
