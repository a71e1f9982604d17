"""From a batch of patches to what the network is shown, what it should make, and how much each pixel counts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.training.stage import Batch

from ..evaluation.scores import ENHANCED
from ..settings import ContrastTrainingSettings
from .augmentation import mistaken, other_head, other_quality, other_scanner, thicker_slices
from .lesions import LesionPainter, bright_spots, emphasis


class Example(NamedTuple):
    """`image` and `sources` are (batch, contrasts, slices, size, size), and `wanted` is (batch, contrasts).

    `lesions` and `weights` are of the middle slice: (batch, 1, size, size) and (batch, contrasts, size, size).
    """

    image: Tensor
    sources: Tensor
    wanted: Tensor
    lesions: Tensor
    weights: Tensor

    @property
    def acquired(self) -> Tensor:
        return self.image[:, :, self.image.shape[2] // 2]

    @property
    def known(self) -> Tensor:
        """Where the target was cut off or masked there is nothing to learn, unless the sources show air there too."""
        shown = self.sources[:, :, self.sources.shape[2] // 2].amax(1, keepdim=True)
        return torch.where(self.acquired > 0, shown > 0, shown < 0.15)


class Examples(nn.Module):
    """In evaluation mode it neither augments nor paints."""

    def __init__(self, contrasts: Sequence[str], slices: int, settings: ContrastTrainingSettings) -> None:
        super().__init__()
        self.contrasts, self.slices, self.painter = list(contrasts), slices, LesionPainter(contrasts)
        self.augmentation, self.distortion, self.painting = (
            settings.augmentation,
            settings.distortion,
            settings.painting,
        )
        self.lesion_weight, self.enhancement_weight = settings.lesion_weight, settings.enhancement_weight

    def forward(self, batch: Batch) -> Example:
        # Neighbouring positions would round to the same value in bfloat16.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return self._example(batch)

    def _example(self, batch: Batch) -> Example:
        image, given, wanted, gap = batch["image"].float(), batch["given"], batch["wanted"], batch["gap"]
        augments, middle = self.training and self.augmentation, image.shape[2] // 2
        image, labels = other_head(image, batch["labels"].float(), self.distortion if augments else 0)
        lesions, marks = labels, torch.zeros_like(labels)
        if "flair" in self.contrasts:
            lesions = labels.maximum(bright_spots(image[:, self.contrasts.index("flair"), middle, None]))
        if augments:
            image, marks = self._painted(image, given, gap)
        lesions = lesions.maximum(marks)
        # A contrast that gets no painted lesions must not learn that there are none.
        weights = (1 + self.lesion_weight * emphasis(lesions)) * (1 - marks * ~self.painter.knows())
        if "t1ce" in self.contrasts:
            index = self.contrasts.index("t1ce")
            weights[:, index] += self.enhancement_weight * labels[:, 0] * (image[:, index, middle] > ENHANCED)
        sources, shown = image, slice(middle - self.slices // 2, middle + self.slices // 2 + 1)
        if augments and self.distortion:
            sources = thicker_slices(image, gap, torch.rand(given.shape, device=gap.device) < self.distortion / 2)
        image, sources = image[:, :, shown], sources[:, :, shown] * image[:, :, shown].sign()
        if augments and {"t1", "t1ce"} <= set(self.contrasts):
            sources, wanted = mistaken(sources, given, wanted, *map(self.contrasts.index, ("t1", "t1ce")))
        sources *= given[..., None, None, None]
        if augments:
            sources = other_scanner(other_quality(sources, self.distortion / 2), self.augmentation)
        return Example(image, sources, wanted, lesions, weights)

    def _painted(self, image: Tensor, given: Tensor, gap: Tensor) -> tuple[Tensor, Tensor]:
        """The middle of the batch gets lesions, so that they meet the distortions of both of its ends."""
        count = round(self.painting * len(image))
        if not count:
            return image, torch.zeros_like(image[:, :1, 0])
        part = slice((len(image) - count) // 2, (len(image) + count) // 2)
        painted, marks = self.painter(image[part], given[part], gap[part])
        marks = F.pad(marks[:, :, image.shape[2] // 2], [0] * 6 + [part.start, len(image) - part.stop])
        return torch.cat([image[: part.start], painted, image[part.stop :]]), marks
