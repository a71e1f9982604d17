"""What a scan looks like, from a few of its slices; and its brain, from all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, reduce
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch import Tensor

from ...io.tensors import read_tensors
from ...io.volumes import Volume
from ...nn.batching import batches
from ...nn.devices import place
from ..geometry import Slicing, resize
from .network import CLASSES, PIXEL, BrainFinder

SAMPLED = 9
"""A scan's appearance is judged on so many slices."""
LEAST_BRAIN = 6000
"""A scan shows a brain if some slice has so many mm² of it. A section through an adult's has up to 15,000."""
SKULL = 0.2
"""The share of tissue outside the brain from which a scan counts as a whole head."""
MAX_FIELD = 1000
"""No head scan is wider than so many mm."""


@dataclass(frozen=True)
class Appearance:
    """`contrasts` gives the probability of each that the finder knows, and is empty where no brain shows.

    `unit` is the intensity of tissue. `floor` is that of a background so bright that it would pass for tissue, which
    counts as a skull. T1 stands for T1ce too, and `enhanced` is the probability that such a scan is a T1ce.
    """

    unit: float
    contrasts: dict[str, float] = field(default_factory=dict)
    has_skull: bool = False
    floor: float = 0.0
    enhanced: float = 0.0


def judge_appearance(volume: Volume, median: float) -> Appearance:
    """`median` is that of tissue, as far as a histogram tells."""
    slicing = Slicing.of(volume.grid)
    stack = volume.voxels.permute(slicing.order)
    sample = stack[:, ::4, ::4].numpy()
    if slicing.field_of_view.max() > MAX_FIELD or sample.max() <= max(sample.min(), 0):
        return Appearance(median)
    is_bright = sample > threshold_otsu(sample.ravel())
    bright, dark = float(np.median(sample[is_bright])), float(np.median(sample[~is_bright]))
    unit, floor = (bright, dark) if bright > 2 * median else (median, 0.0)  # A bright background drags the median down.
    occupied = np.flatnonzero(sample.max((1, 2)) > min(0.6 * unit, bright / 2))
    chosen = np.unique(occupied[np.linspace(0, len(occupied) - 1, SAMPLED + 2)[1:-1].round().astype(int)])
    slices = resize(stack[chosen], slicing.size_at(PIXEL))
    classes = _probabilities(_quiet(slices, unit, floor, axes=(1, 2)))
    slices = (slices - floor) / (unit - floor)
    brain, tissue = classes[:, 0] < 0.5, slices > 0.3
    if brain.sum((1, 2)).max() * PIXEL**2 < LEAST_BRAIN:
        return Appearance(median)
    votes = classes.movedim(1, -1)[brain][:, 1:].sum(0)
    contrasts = dict(zip(CLASSES[1:], (votes / votes.sum()).tolist(), strict=True))
    contrasts["t1"] += (t1ce := contrasts.pop("t1ce"))
    enhanced = t1ce / max(contrasts["t1"], 1e-9)
    if (in_brain := floor + (unit - floor) * float(slices[brain].median())) > 2 * median:
        return Appearance(in_brain, contrasts, has_skull=True, floor=floor, enhanced=enhanced)
    return Appearance(
        median, contrasts, has_skull=bool((tissue & ~brain).sum() > SKULL * tissue.sum()), enhanced=enhanced
    )


def brain_probability(volume: Volume, appearance: Appearance) -> Volume:
    """The mean verdict of the three planes, or of those that the scan is wide enough to show."""
    extent = volume.grid.spacing * volume.grid.shape
    shape = np.rint(extent / PIXEL).clip(1).astype(int)
    as_stored, pooled = volume.voxels.permute(2, 1, 0)[None], np.minimum(shape, volume.grid.shape)[::-1]
    small = F.adaptive_avg_pool3d(as_stored, pooled.tolist()).permute(0, 3, 2, 1)
    small = F.interpolate(small[None], shape.tolist(), mode="trilinear")[0, 0]
    small = _quiet(small, appearance.unit, appearance.floor, axes=(0, 1, 2))
    axes = [axis for axis in range(3) if np.delete(extent, axis).min() > 80] or [Slicing.of(volume.grid).axis]
    outside = torch.stack([_probabilities(small.movedim(axis, 0))[:, 0].movedim(0, axis) for axis in axes]).mean(0)
    smooth = torch.from_numpy(ndimage.gaussian_filter(outside.numpy(), 1))  # The planes disagree in thin strands.
    inside = F.interpolate(1 - smooth.permute(2, 1, 0)[None, None], volume.grid.shape[::-1], mode="trilinear")
    return Volume(inside[0, 0].permute(2, 1, 0), volume.grid)


def brain_mask(probabilities: Iterable[Tensor]) -> Tensor:
    """The largest piece that scans on one grid agree on. Each has a say wherever it reaches, and is used up."""
    agreed = reduce(Tensor.add_, (each.sub_(0.5).masked_fill_(each == -0.5, 0) for each in probabilities)) > 0
    pieces, _ = ndimage.label(agreed.numpy().T)
    return torch.from_numpy((pieces == 1 + np.bincount(pieces[pieces > 0], minlength=2)[1:].argmax()).T)


def _quiet(image: Tensor, unit: float, floor: float, axes: tuple[int, ...]) -> Tensor:
    """The image in units of tissue. A bright background is smoothed and taken off, since the network knows none."""
    if floor:
        image = torch.from_numpy(ndimage.gaussian_filter(image.numpy(), 0.9, axes=axes)) - 1.5 * floor
    return image / (unit - 1.5 * floor)


@torch.no_grad()
def _probabilities(slices: Tensor) -> Tensor:
    parts = batches(torch.arange(len(slices)), slices[0].numel())
    return torch.cat([_network()(slices[part]).softmax(1) for part in parts])


@cache
def _network() -> BrainFinder:
    """It runs on the CPU and in float32, so that all hardware gives the same verdict."""
    with torch.device("meta"):  # Drawing first weights would disturb the caller's random numbers.
        network = BrainFinder()
    network.load_state_dict(read_tensors(Path(__file__).with_name("weights.pt")), assign=True)
    return place(network.float(), "cpu").eval()
