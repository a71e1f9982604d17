"""Training slices for the brain finder: real brains, in heads that are drawn or borrowed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from mrsynth.imaging.brain.network import CLASSES, PIXEL
from mrsynth.imaging.geometry import bounding_box
from mrsynth.imaging.intensity import tissue_median
from mrsynth.io.volumes import Volume

SIZE = 96
ANY_BRAIN = -1
"""The label of brain whose contrast was scrambled, and so has no class."""


@dataclass(frozen=True)
class Anatomy:
    """`maps` holds an image and the distance outside its brain in mm. `centre` and `radii` are the brain's, in mm."""

    maps: Tensor
    centre: np.ndarray
    radii: np.ndarray
    look: str

    @classmethod
    def of(cls, volume: Volume, brain: Tensor, look: str) -> Self:
        shape = np.rint(volume.grid.spacing * volume.grid.shape / PIXEL).astype(int).tolist()
        maps = F.adaptive_avg_pool3d(torch.stack([volume.voxels / tissue_median(volume), brain.float()]), shape)
        image, share = F.pad(maps, [12] * 6)  # room for a scalp
        inside = ndimage.binary_fill_holes(share.numpy() > 0.5)
        distance = PIXEL * (ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside))
        ends = PIXEL * np.array([(part.start, part.stop) for part in bounding_box(torch.from_numpy(inside))])
        maps = torch.stack([image, torch.from_numpy(ndimage.gaussian_filter(distance, 0.7)).float()])
        return cls(maps, ends.mean(1), np.ptp(ends, axis=1) / 2, look)

    def at(self, points: Tensor) -> Tensor:
        """Both maps at (rows, columns, 3) positions, in radii from the centre."""
        millimetres = points * torch.tensor(self.radii).float() + torch.tensor(self.centre).float()
        grid = (2 * millimetres / (PIXEL * torch.tensor(self.maps.shape[1:])) - 1).flip(-1)
        return F.grid_sample(self.maps[None], grid[None, None], "bilinear", "border", False)[0, :, 0]


class Heads:
    """`borrowed` is a real head that lends its face and scalp. `bodies` are volumes that show no brain."""

    def __init__(self, brains: list[Anatomy], borrowed: Anatomy, bodies: list[Tensor], seed: int) -> None:
        self.brains, self.borrowed, self.bodies = brains, borrowed, bodies
        self.random = np.random.default_rng(seed)

    def draw(self) -> tuple[Tensor, Tensor]:
        """A slice and its labels."""
        image, labels = self._body() if self._chance(0.06) else self._head()
        image = image ** np.exp(self.random.normal(0, 0.15)) * (0.12 * self._field(3)).exp()
        return image * np.exp(self.random.normal(0, 0.2)), labels

    def _head(self) -> tuple[Tensor, Tensor]:
        anatomy = self.brains[self.random.integers(len(self.brains))]
        points = self._plane() / torch.tensor(anatomy.radii).float()
        image, distance = anatomy.at(points)
        label, brain = CLASSES.index(anatomy.appearance), distance < 0
        if self._chance(0.1):
            image, label = self._recoloured(image, 0.15) * (image > 0.1), ANY_BRAIN
        elif self._chance(0.08):
            distance = (points.norm(dim=-1) - 1) * 70 if self._chance(0.5) else distance
            image, label, brain = self._phantom(distance), CLASSES.index("other"), distance < 0
        if self._chance(0.25):
            return (image + self._noise()).abs() * (distance < self.random.uniform(0, 2)), label * brain
        around = self._drawn_surroundings(distance, points[..., 2])
        if self._chance(0.65):
            lent, from_cavity = self.borrowed.at(points * self.random.uniform(0.93, 1.02))
            if self._chance(0.25):  # with its own brain, which alone meets the base of its skull exactly
                image, distance, label = self._recoloured(lent, 0.15), from_cavity - 1, ANY_BRAIN
            lent = self._recoloured(lent, 0.05) * (0.25 * self._field(int(self._between(6, 40)))).exp()
            around = torch.where(from_cavity > 0, lent, around) * (distance > 1)
            image, brain = image * (from_cavity < 3), (distance < 0) & (from_cavity < 3)
        around = torch.where((self._field(9) > 1.5) & (distance > 5) & (around > 0.05), self._between(0, 3), around)
        head = torch.where(distance < 1, image, 0) + around * (distance > 0)
        noisy = torch.hypot(head + self._noise(), self._noise())
        return noisy * (noisy > 0.1) if self._chance(0.2) else noisy, label * brain

    def _body(self) -> tuple[Tensor, Tensor]:
        volume = self.bodies[self.random.integers(len(self.bodies))]
        whole = F.interpolate(
            volume[None, None, self.random.integers(len(volume))], int(self._between(SIZE, 200)), mode="bilinear"
        )[0, 0]
        top, left = self.random.integers(len(whole) - SIZE + 1, size=2)
        return whole[top : top + SIZE, left : left + SIZE].clamp(min=0), torch.zeros(SIZE, SIZE, dtype=torch.long)

    def _plane(self) -> Tensor:
        """The positions of a slice's pixels in mm: near one of the three planes, and in any of eight orientations."""
        axes = np.eye(3)[self.random.permutation(3)] * self.random.choice([-1, 1], (3, 1))
        axes = Rotation.from_rotvec(self.random.normal(0, 0.18, 3)).apply(axes)
        zoom = np.exp(self.random.normal(0.03, 0.3 if self._chance(0.15) else 0.08, 2))
        across = PIXEL * (np.indices((SIZE, SIZE)).T - SIZE / 2) * zoom + self.random.normal(0, 18, 2)
        return torch.from_numpy(across @ axes[:2] + self._between(-100, 100) * self._between(0.5, 1) * axes[2]).float()

    def _drawn_surroundings(self, distance: Tensor, height: Tensor) -> Tensor:
        """Layers of fluid, bone, marrow, bone, muscle and fat, which give way to a face and a neck below."""
        depth, image = distance + self._field(6), torch.zeros(SIZE, SIZE)
        layers = [(2, 0, 0.8), (4, 0, 0.15), (5, 0, 1.5), (4, 0, 0.15), (5, 0.2, 1.2), (8, 0.4, 3)]
        for thickest, darkest, brightest in layers:
            level = self._between(darkest, brightest) * (0.3 * self._field(8)).exp()
            image = torch.lerp(image, level, (0.5 + depth / 2).clamp(0, 1))
            depth = depth - self._between(0.2, 1) * thickest
        neck = (self._between(-0.4, 0.1) - height).clamp(0, 0.3) * self._between(0, 120)
        flesh = (0.8 + 0.5 * self._field(int(self._between(10, 60)))).clamp(min=0)
        base = (distance > self._between(1, 6)) & (height + 0.2 * self._field(4) < self._between(-0.7, -0.1))
        return torch.where((depth < 0) & ~base, image, flesh * (depth < neck))

    def _phantom(self, distance: Tensor) -> Tensor:
        """What people test with: rings, patches or a smooth field."""
        pattern = -distance / 40 if self._chance(0.5) else 1 + 0.5 * self._field(int(self._between(2, 12)))
        return self._recoloured((3 * pattern).round() / 3 if self._chance(0.6) else pattern, 0.3).clamp(min=0.2)

    def _recoloured(self, image: Tensor, floor: float) -> Tensor:
        """Another contrast: a random curve through the intensities, which keeps the darkest dark."""
        knots = np.array([0, 0.2, 0.5, 0.8, 1.1, 1.6, 2.5])
        levels = self.random.uniform(floor, [0.3, 0.4, 1.2, 1.6, 2, 2.5, 3.5]) * (knots > 0)
        levels = knots * self._between(0.6, 1.5) if self._chance(0.3) else levels
        return torch.from_numpy(np.interp(image, knots, levels)).float()

    def _field(self, cells: int) -> Tensor:
        coarse = torch.from_numpy(self.random.standard_normal((1, 1, cells, cells), np.float32))
        return F.interpolate(coarse, SIZE, mode="bicubic")[0, 0]

    def _noise(self) -> Tensor:
        return (
            0.08 * self.random.random() ** 2 * torch.from_numpy(self.random.standard_normal((SIZE, SIZE), np.float32))
        )

    def _between(self, low: float, high: float) -> float:
        return self.random.uniform(low, high)

    def _chance(self, share: float) -> bool:
        return self.random.random() < share
