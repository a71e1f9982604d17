"""Training slices for the brain finder: real heads, simulated ones, and real brains in drawn or borrowed heads."""

from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from anatomy import Anatomy
from scipy.spatial.transform import Rotation
from torch import Tensor

from mrsynth.imaging.brain.network import CLASSES, PIXEL

SIZE = 96
ANY_BRAIN = -1
"""The label of brain whose contrast was scrambled, and so has no class."""


@dataclass
class Heads:
    """`heads` are real, and also lend their faces and scalps to `brains`. `bodies` are volumes that show no brain."""

    brains: list[Anatomy]
    heads: list[Anatomy]
    label_maps: list[Anatomy]
    bodies: list[Tensor]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def draw(self) -> tuple[Tensor, Tensor]:
        """A slice and its labels."""
        kinds = self._body, self._real_head, self._simulated_head, self._brain
        image, labels = kinds[self.random.choice(len(kinds), p=[0.04, 0.27, 0.12, 0.57])]()
        image = image.clamp(min=0) ** np.exp(self.random.normal(0, 0.22)) * (0.1 * self._field(3)).exp()
        if self._chance(0.35) and labels.any():  # Some pipelines clip the brightest values, and the darkest.
            dark, bright = np.percentile(image[labels != 0], [self._between(0, 3), self._between(88, 100)])
            image = (image.clamp(max=bright) - self._chance(0.5) * min(dark, bright / 2)).clamp(min=0)
        return image * np.exp(self.random.normal(0, 0.2)), labels

    def _real_head(self) -> tuple[Tensor, Tensor]:
        anatomy = self._any(self.heads)
        image, distance = anatomy.at(self._plane(through_neck=True) / torch.tensor(anatomy.outline.radii).float())
        label = CLASSES.index(anatomy.contrast)
        if self._chance(0.2):
            image, label = self._recoloured(image, 0.05), ANY_BRAIN
        elif self._chance(0.4) and (distance < 0).sum() > 200:
            return image / image[distance < 0].median() * (distance < self._between(0, 3)), label * (distance < 0)
        # Coils, fat suppression and contrast agent change the rest of the head more than the brain.
        image = torch.where(distance > 2, image * (self.random.normal(0, 0.25) + 0.2 * self._field(8)).exp(), image)
        return self._noisy(image), label * (distance < 0)

    def _simulated_head(self) -> tuple[Tensor, Tensor]:
        """Each label gets a random intensity and some texture, which is stronger outside the brain."""
        anatomy = self._any(self.label_maps)
        labels, distance = anatomy.at(self._plane(through_neck=True) / torch.tensor(anatomy.outline.radii).float())
        levels = torch.from_numpy(self.random.uniform(0.3, 1.6, 64)).float()
        levels[self.random.integers(64, size=6)], levels[0] = 0.1, 0
        texture = torch.where(distance > 0, 0.45, 0.05) * self._field(int(self._between(10, 60)))
        image = levels[labels.long()] * (self.random.random() * texture).exp()
        image = image.lerp(F.avg_pool2d(image[None], 3, 1, 1)[0], self._between(0.3, 1))
        return self._noisy(image), ANY_BRAIN * (distance < 0).long()

    def _brain(self) -> tuple[Tensor, Tensor]:
        anatomy = self._any(self.brains)
        points = self._plane() / torch.tensor(anatomy.outline.radii).float()
        image, distance = anatomy.at(points)
        label, brain = CLASSES.index(anatomy.contrast), distance < 0
        if self._chance(0.3):  # Spin echoes and thick slices leave little contrast between grey and white matter.
            slope = self._between(0.3, 1)
            flat = torch.from_numpy(np.interp(image, [0, 0.75, 9], [0, 1 - slope / 4, 1 + 8 * slope])).float()
            image = F.avg_pool2d(flat[None], 3, 1, 1)[0].lerp(flat, self.random.random())
        if self._chance(0.04):
            image, label = self._recoloured(image, 0.15) * (image > 0.1), ANY_BRAIN
        elif self._chance(0.05):
            distance = (points.norm(dim=-1) - 1) * 70 if self._chance(0.5) else distance
            image, label, brain = self._phantom(distance), CLASSES.index("other"), distance < 0
        if self._chance(0.55):
            return (image + self._noise()).abs() * (distance < self.random.uniform(0, 2)), label * brain
        around = self._drawn_surroundings(distance, points[..., 2])
        if self._chance(0.75):
            lent, from_cavity = self._any(self.heads).at(points * self.random.uniform(0.93, 1.02))
            lent = self._recoloured(lent, 0.05) * (0.25 * self._field(int(self._between(6, 40)))).exp()
            around = torch.where(from_cavity > 0, lent, around) * (distance > 1)
            image, brain = image * (from_cavity < 3), (distance < 0) & (from_cavity < 3)
        around = torch.where((self._field(9) > 1.5) & (distance > 5) & (around > 0.05), self._between(0, 3), around)
        return self._noisy(torch.where(distance < 1, image, 0) + around * (distance > 0)), label * brain

    def _noisy(self, image: Tensor) -> Tensor:
        noisy = torch.hypot(image + self._noise(), self._noise())
        return noisy * (noisy > 0.1) if self._chance(0.2) else noisy

    def _any[Item](self, items: list[Item]) -> Item:
        return items[self.random.integers(len(items))]

    def _body(self) -> tuple[Tensor, Tensor]:
        volume = self._any(self.bodies)
        whole = F.interpolate(
            volume[None, None, self.random.integers(len(volume))], int(self._between(SIZE, 200)), mode="bilinear"
        )[0, 0]
        top, left = self.random.integers(len(whole) - SIZE + 1, size=2)
        return whole[top : top + SIZE, left : left + SIZE].clamp(min=0), torch.zeros(SIZE, SIZE, dtype=torch.long)

    def _plane(self, through_neck: bool = False) -> Tensor:
        """The positions of a slice's pixels in mm: near one of the three planes, and in any of eight orientations."""
        axes = np.eye(3)[self.random.permutation(3)] * self.random.choice([-1, 1], (3, 1))
        axes = Rotation.from_rotvec(self.random.normal(0, 0.18, 3)).apply(axes)
        zoom = np.exp(self.random.normal(0.03, 0.3 if self._chance(0.15) else 0.08, 2))
        across = PIXEL * (np.indices((SIZE, SIZE)).T - SIZE / 2) * zoom + self.random.normal(0, 18, 2)
        points = across @ axes[:2] + self._between(-100, 100) * self._between(0.4, 1) * axes[2]
        return torch.from_numpy(points - [0, 0, through_neck * self._between(0, 100) * self._chance(0.6)]).float()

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
