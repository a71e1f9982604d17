"""A small segmenter of BraTS's three tumour regions, from all four contrasts."""

import numpy as np
import torch
import torch.nn.functional as F
from monai.losses import DiceLoss
from torch import Tensor, nn

from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.imaging.geometry import Slicing, bounding_box, resample
from mrsynth.imaging.intensity import tissue_median
from mrsynth.io.volumes import Source, read_volume
from mrsynth.nn.devices import place
from mrsynth.nn.unet import HalfResolutionUNet
from mrsynth.training.schedule import rate_factor
from mrsynth.training.stage import optimizers
from mrsynth.training.store import Store

CONTRASTS = ("t1", "t1ce", "t2", "flair")
REGIONS = {"Whole tumour": (1, 2, 3, 4), "Core": (1, 3, 4), "Enhancing": (3, 4)}
"""Their labels. Enhancing tumour is 4 until BraTS 2021, and 3 in later years."""
OFFSETS = np.array([-2, 0, 2])
RATE, BATCH, PATCH = 2e-3, 12, 96


class Case:
    """A subject's `image` (contrasts, slices, rows, columns) and its `labels`, cropped to the brain."""

    def __init__(self, subject: Subject) -> None:
        if "lesion" not in subject.labels or not set(CONTRASTS) <= set(subject.scans):
            raise MrsynthError(f"{subject.name} needs {', '.join(CONTRASTS)} and labels named SUBJECT_seg.nii.gz.")
        labels = read_volume(subject.labels["lesion"])
        self.slicing, self.box = Slicing.of(labels.grid), (slice(None),)
        image = torch.stack([self.placed(subject.scans[name]) for name in CONTRASTS])
        self.box = bounding_box(image.amax(0) > 0)
        self.image, self.labels = image[:, *self.box], self.slicing.stack(labels.voxels)[self.box].round()

    def placed(self, scan: Source) -> Tensor:
        """A scan as one contrast of `image`, in units of its tissue median."""
        volume = read_volume(scan)
        return self.slicing.stack(resample(volume, self.slicing.grid))[self.box] / tissue_median(volume)

    def stacked(self) -> Tensor:
        return torch.cat([self.image, self.labels[None]]).half()


def regions_of(labels: Tensor) -> Tensor:
    """From (slices, rows, columns) to masks (slices, regions, rows, columns)."""
    return torch.stack([torch.isin(labels, torch.tensor(values)) for values in REGIONS.values()], 1)


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = HalfResolutionUNet(len(CONTRASTS) * len(OFFSETS), [16, 24, 32, 48, 48])
        self.head = nn.Conv2d(16, len(REGIONS), 1)

    def forward(self, slices: Tensor) -> Tensor:
        """Map (batch, contrasts, offsets, rows, columns) to logits (batch, regions, rows, columns)."""
        logits = self.head(self.unet(slices.flatten(1, 2) - 1, slices.new_zeros(len(slices), 0))[0]) - 2
        return F.interpolate(logits, scale_factor=2.0, mode="bilinear")[..., : slices.shape[3], : slices.shape[4]]

    @torch.no_grad()
    def dice(self, image: Tensor, labels: Tensor) -> list[float]:
        """For each region. One that is absent and not found counts as 1, as in BraTS."""
        neighbours = (torch.arange(len(labels))[:, None] + torch.tensor(OFFSETS)).clamp(0, len(labels) - 1)
        found = torch.cat([self(image[:, part].transpose(0, 1)) > 0 for part in neighbours.split(8)])
        true = regions_of(labels)
        overlap, sizes = (found & true).sum((0, 2, 3)), found.sum((0, 2, 3)) + true.sum((0, 2, 3))
        return (2 * overlap / sizes).nan_to_num(1).tolist()


def trained(subjects: list[Subject], steps: int) -> Segmenter:
    """On acquired scans alone. Half of the patches are centred on tumour."""
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), place(Segmenter(), "cpu")
    store = Store(subjects, lambda subject: Case(subject).stacked())
    tumours = [np.argwhere(case[-1, ::2, ::2, ::2]) * 2 for case in store]

    def patch(index: int) -> Tensor:
        case, spots = store[index], tumours[index]
        middle, *centre = (
            random.choice(spots) if len(spots) and random.random() < 0.5 else random.integers(case.shape[1:])
        )
        top, left = (centre - random.integers(16, PATCH - 16, 2)).clip(0, np.subtract(case.shape[2:], PATCH).clip(0))
        crop = torch.tensor(
            case[:, (middle + OFFSETS).clip(0, case.shape[1] - 1), top : top + PATCH, left : left + PATCH]
        )
        crop = F.pad(crop.float(), [0, PATCH - crop.shape[3], 0, PATCH - crop.shape[2]])
        crop[:-1] = crop[:-1].clamp(min=0) ** (0.15 * torch.randn(len(CONTRASTS), 1, 1, 1)).exp()
        return crop.flip(3) if random.random() < 0.5 else crop

    chosen, dice_loss = optimizers(network.unet, network.parameters(), RATE), DiceLoss(sigmoid=True, batch=True)
    for step in range(steps):
        batch = torch.stack([patch(index) for index in random.integers(len(store), size=BATCH)])
        logits, true = network(batch[:, :-1]), regions_of(batch[:, -1, len(OFFSETS) // 2]).float()
        network.zero_grad()
        (dice_loss(logits, true) + F.binary_cross_entropy_with_logits(logits, true)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer in chosen:
            optimizer.param_groups[0]["lr"] = RATE * rate_factor(step / steps)
            optimizer.step()
    return network
