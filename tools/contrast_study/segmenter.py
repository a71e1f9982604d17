"""A small segmenter of the whole tumour. It sees one contrast, so that no other can cover for a synthetic one."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from monai.losses import DiceCELoss
from torch import Tensor, nn

from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.imaging.geometry import Slicing, bounding_box, resample
from mrsynth.imaging.intensity import tissue_median
from mrsynth.io.volumes import read_volume
from mrsynth.nn.devices import place
from mrsynth.nn.unet import HalfResolutionUNet
from mrsynth.training.schedule import rate_factor
from mrsynth.training.stage import optimizers
from mrsynth.training.store import Store

OFFSETS = np.array([-3, 0, 3])
RATE, BATCH, PATCH = 2e-3, 12, 96


def example(subject: Subject, scan: Path) -> Tensor:
    """A scan in units of its tissue median with the subject's tumour, as (2, slices, rows, columns)."""
    if "lesion" not in subject.labels:
        raise MrsynthError(f"{subject.name} has no tumour labels. Name them SUBJECT_seg.nii.gz.")
    volume, labels = read_volume(scan), read_volume(subject.labels["lesion"])
    parts = resample(volume, labels.grid) / tissue_median(volume), (labels.voxels > 0).float()
    both = torch.stack([Slicing.of(labels.grid).stack(part) for part in parts])
    return both[:, *bounding_box(both.amax(0) > 0)].half()


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet, self.head = HalfResolutionUNet(len(OFFSETS), [16, 24, 32, 48, 48]), nn.Conv2d(16, 1, 1)

    def forward(self, slices: Tensor) -> Tensor:
        logits = self.head(self.unet(slices - 1, slices.new_zeros(len(slices), 0))[0]) - 2
        return F.interpolate(logits, scale_factor=2.0, mode="bilinear")[..., : slices.shape[2], : slices.shape[3]]

    @torch.no_grad()
    def dice(self, both: Tensor) -> float:
        image, tumour = both.float()
        neighbours = (np.arange(len(image))[:, None] + OFFSETS).clip(0, len(image) - 1)
        found = torch.cat([self(part)[:, 0] for part in image[neighbours].split(8)]) > 0
        return float(2 * (found * tumour).sum() / (found.sum() + tumour.sum()).clamp(min=1))


def trained(subjects: list[Subject], contrast: str, steps: int) -> Segmenter:
    """Half of the patches are centred on tumour."""
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), place(Segmenter(), "cpu")
    store = Store(subjects, lambda subject: example(subject, subject.scans[contrast]))
    tumours = [np.argwhere(both[1, ::2, ::2, ::2]) * 2 for both in store]

    def patch(index: int) -> Tensor:
        both, spots = store[index], tumours[index]
        middle, *centre = (
            random.choice(spots) if len(spots) and random.random() < 0.5 else random.integers(both.shape[1:])
        )
        top, left = (centre - random.integers(16, PATCH - 16, 2)).clip(0, np.subtract(both.shape[2:], PATCH).clip(0))
        crop = torch.tensor(
            both[:, (middle + OFFSETS).clip(0, both.shape[1] - 1), top : top + PATCH, left : left + PATCH]
        )
        crop = F.pad(crop.float(), [0, PATCH - crop.shape[3], 0, PATCH - crop.shape[2]])
        crop[0] = crop[0].clamp(min=0) ** np.exp(random.normal(0, 0.15))
        return crop.flip(3) if random.random() < 0.5 else crop

    chosen, loss = optimizers(network.unet, network.parameters(), RATE), DiceCELoss(sigmoid=True, batch=True)
    for step in range(steps):
        batch = torch.stack([patch(index) for index in random.integers(len(store), size=BATCH)])
        network.zero_grad()
        loss(network(batch[:, 0]), batch[:, 1, 1:2]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer in chosen:
            optimizer.param_groups[0]["lr"] = RATE * rate_factor(step / steps)
            optimizer.step()
    return network
