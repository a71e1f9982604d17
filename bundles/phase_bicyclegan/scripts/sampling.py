"""From what a generator draws to the phase that a scanner would record."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from mrsynth.common.errors import MrsynthError
from mrsynth.imaging.geometry import resize
from mrsynth.imaging.physics import NOISE_FLOOR, TURN, mean_angle, noise_angle, wrap
from mrsynth.io.parameters import ScanParameters
from mrsynth.io.sidecars import read_parameters
from mrsynth.io.volumes import Source
from mrsynth.nn.batching import slabs

from .conditions import condition
from .networks import Generator
from .preparation import MagnitudeScan, tissue_weight
from .sequences import Choice, Chooser
from .settings import Learnt, PhaseSettings

SMOOTHING = 2.0
"""Across slices, in mm: the standard deviation that removes the flicker between thin ones."""


class Sampler:
    """Draws each z, and finishes what the generator makes of it.

    A conditioned generator has a `chooser`. For any other, `echo_time` scales the field from that of its training.
    """

    def __init__(self, settings: PhaseSettings, learnt: Learnt, network: Generator, is_field: bool, model: str) -> None:
        self.spread, self.noise_from, self.echo_shift = settings.spread, settings.noise_from, settings.echo_shift
        self.latent, self.is_field, self.echo_time, self.scale = network.latent, is_field, settings.echo_time, 1.0
        given = ScanParameters(settings.sequence, settings.echo_time, settings.field_strength)
        self.chooser = Chooser(given, learnt) if network.is_conditioned else None
        if not self.chooser and (given.sequence or given.field_strength):
            raise MrsynthError(
                "This model knows no sequence or field strength. Leave them out, or use the shipped one."
            )
        if not self.chooser and given.echo_time:
            if learnt.usual_echo_time is None or not is_field:
                raise MrsynthError("echo_time needs a model that draws a field, and that learnt from known echo times.")
            self.scale = given.echo_time / learnt.usual_echo_time
        self.provenance: dict[str, Any] = {
            "model": model,
            "trained_anatomy": learnt.anatomy,
            "trained_echo_times_ms": learnt.trained_echo_times,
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
        """The condition of a scan that states nothing. A model of both sequences gives the gradient echo's."""
        return condition(self.choices(ScanParameters())[-1].parameters)

    def noise_of(self, scan: MagnitudeScan) -> float:
        return scan.phase_noise() if self.noise_from == "tissue" else max(scan.input_noise.finest, NOISE_FLOOR)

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
    offsets = torch.cat([jumps.new_zeros(1), jumps.cumsum(0)])
    gaussian = torch.from_numpy(gaussian_filter1d(torch.eye(len(field)).numpy(), SMOOTHING / thickness, axis=0))
    # Empty slices were not drawn, so they count for next to nothing.
    mixing = F.normalize(gaussian * (magnitude.any((1, 2)) + 1e-6), 1).to_sparse()
    return (mixing @ (field.flatten(1) - offsets[:, None])).view_as(field)
