"""Training data for a reconstructor, drawn afresh for each slice so that no k-space is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from monai.utils import ensure_tuple
from torch import Tensor
from torch.utils.data import Dataset

from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.geometry import resize
from mrsynth.kspace.encoding import Encoding
from mrsynth.kspace.fourier import encode, ifft2c, rss, with_noise
from mrsynth.kspace.masks import MASKS, centre_lines, sampling_mask
from mrsynth.seeds import derive_seed, random_stream
from mrsynth.splits import split_of
from mrsynth.training.store import Store
from mrsynth.volumes import Source

from .kspace import Receiver
from .networks import Generator
from .planning import find_magnitudes
from .preparation import TISSUE, Scan
from .sampling import Sampler


class SlicePhase:
    """Draws a random phase for one slice. It runs on the CPU, where a data loader's workers are."""

    def __init__(self, network: Generator, sampler: Sampler, matrix: int) -> None:
        self.network, self.sampler, self.matrix = network.cpu(), sampler, matrix

    @torch.no_grad()
    def __call__(self, magnitude: Tensor, size: tuple[int, int], noise: float, generator: torch.Generator) -> Tensor:
        """`magnitude` is (rows, columns) in units of its scan's peak, and `size` its shape at the model's matrix."""
        code = self.sampler.random_code(generator)[None]
        drawn = self.network(resize(magnitude[None], size).clamp(min=0)[None], code)[0]
        return self.sampler.observed(drawn, magnitude[None], noise, generator)[0]


def undersampled(
    image: Tensor, maps: Tensor, noise: float, kind: str, acceleration: float, generator: torch.Generator
) -> dict[str, Any]:
    """A reconstructor's example from a complex image (readout, phase encoding) and its maps."""
    kspace = with_noise(encode(image, maps), noise, generator)
    mask = sampling_mask(kind, image.shape[1], acceleration, generator)
    return {
        "masked_kspace": kspace * mask,
        "mask": mask,
        "centre_lines": centre_lines(len(mask), acceleration),
        "acceleration": acceleration,
        "kspace": kspace,
        "maps": maps,
        "image": image,
        "target": rss(ifft2c(kspace)),
    }


@dataclass(frozen=True)
class _Facts:
    identity: str
    encoding: Encoding
    working_size: tuple[int, int]
    magnitude_noise: float
    coil_noise: float
    maximum: float
    slices: list[int]


class KspaceDataset(Dataset[dict[str, Any]]):
    """Every slice that shows tissue, with a phase, maps, noise and a mask that follow from the seed and the epoch.

    An item holds `masked_kspace`, `kspace` and `maps` (coil, readout, phase encoding), the true `image` and the
    `target` (readout, phase encoding), the `mask` (phase encoding), `centre_lines`, `acceleration` and the scan's
    `max`. Intensities are in units of the scan's 99th percentile.
    """

    def __init__(
        self,
        magnitude: Source | None,
        dataset_dir: str | None,
        split: str,
        phase: SlicePhase,
        receiver: Receiver,
        masks: str | Sequence[str],
        accelerations: float | Sequence[float],
        plane: str | None,
        seed: int,
        force: bool = False,
    ) -> None:
        self.masks, self.accelerations = ensure_tuple(masks), ensure_tuple(accelerations)
        if not self.masks or not self.accelerations:
            raise MrsynthError("Give at least one mask and one acceleration.")
        for kind in self.masks:
            require_choice("masks", kind, MASKS)
        for acceleration in self.accelerations:
            require_number("accelerations", acceleration, 1, 64)
        self.phase, self.receiver, self.plane, self.seed = phase, receiver, plane, seed
        self.force = force
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # persistent workers see it change
        found, is_folder = find_magnitudes(magnitude, dataset_dir)
        if is_folder and any(split_of(name.parts[0]) for name in found if len(name.parts) > 1):
            found = {name: source for name, source in found.items() if split_of(name.parts[0]) == split}
            if not found:
                raise MrsynthError(f"No subjects found in the {split} split of {magnitude or dataset_dir}.")
        sources = [(name.as_posix() * is_folder, source) for name, source in found.items()]
        self.scans: dict[int, _Facts] = {}
        self.store = Store(range(len(sources)), lambda index: self._prepare(index, *sources[index]))
        self.items = [(scan, index) for scan in range(len(sources)) for index in self.scans[scan].slices]

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, to get new draws."""
        self.epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, item: int) -> dict[str, Any]:
        number, index = self.items[item]
        scan, magnitude = self.scans[number], torch.tensor(self.store[number][index])
        draw = self.seed, int(self.epoch), scan.identity, index
        generator = random_stream(*draw)
        image = torch.polar(magnitude, self.phase(magnitude, scan.working_size, scan.magnitude_noise, generator))
        maps = self.receiver.coils(scan.encoding, derive_seed(*draw, "coils")).maps(index)
        kind, acceleration = (
            c[torch.randint(len(c), (), generator=generator)] for c in (self.masks, self.accelerations)
        )
        example = undersampled(scan.encoding.orient(image), maps, scan.coil_noise, kind, acceleration, generator)
        return example | {"max": scan.maximum}

    def _prepare(self, number: int, subject: str, source: Source) -> Tensor:
        scan = Scan.read(source, self.plane, self.force)
        self.scans[number] = _Facts(
            scan.identity(subject),
            self.receiver.encoding(scan),
            scan.working_size(self.phase.matrix),
            scan.noise,
            self.receiver.noise(scan),
            float(scan.magnitude.max()),
            ((scan.magnitude > TISSUE).float().mean((1, 2)) > 0.02).nonzero()[:, 0].tolist(),
        )
        return scan.magnitude
