"""Training data for a reconstructor, drawn afresh for each slice so that no k-space is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from mrsynth.cohorts.splits import split_of
from mrsynth.common.errors import MrsynthError
from mrsynth.common.seeds import derive_seed, random_stream
from mrsynth.imaging.geometry import resize
from mrsynth.imaging.physics import TISSUE
from mrsynth.io.parameters import ScanParameters
from mrsynth.io.volumes import Source
from mrsynth.kspace.acquisition import acquire
from mrsynth.kspace.encoding import Encoding
from mrsynth.kspace.masks import Undersampling
from mrsynth.kspace.receiver import NoiseBudget, Receiver
from mrsynth.training.store import Store

from ..model import PhaseModel
from ..preparation import MagnitudeScan
from ..sampling import conditions_of
from ..settings import KspaceSettings, PhaseSettings
from .planning import find_magnitudes


class SlicePhase:
    """Draws a random phase for one slice. It runs on the CPU, where a data loader's workers are."""

    def __init__(self, model: PhaseModel, settings: PhaseSettings) -> None:
        self.network, self.matrix = model.network("cpu"), model.learnt.matrix
        self.sampler = model.sampler(settings, self.network)

    @torch.no_grad()
    def __call__(
        self,
        magnitude: Tensor,
        size: tuple[int, int],
        noise: float,
        generator: torch.Generator,
        stated: ScanParameters,
        turn: int,
    ) -> tuple[Tensor, dict[str, Any]]:
        """The phase and its record. Where the scan's sequence is unknown, `turn` chooses one.

        `magnitude` is (rows, columns) in units of its scan's peak, and `size` its shape at the model's matrix.
        """
        choices = self.sampler.choices(stated)
        choice, code = choices[turn % len(choices)], self.sampler.random_code(generator)
        working = resize(magnitude[None], size).clamp(min=0)[None]
        drawn = self.network.draw(working, code[None, None], conditions_of([choice])[None])[0]
        return self.sampler.observed(drawn, magnitude[None], noise, generator)[0], choice.record


@dataclass(frozen=True)
class _ScanFacts:
    name: str
    identity: str
    encoding: Encoding
    working_size: tuple[int, int]
    parameters: ScanParameters
    phase_noise: float
    budget: NoiseBudget
    maximum: float
    slices: list[int]


class KspaceDataset(Dataset[Any]):
    """Every slice that shows tissue, with a phase, maps, noise and a mask that follow from the seed and the epoch.

    An item holds `masked_kspace`, `kspace` and `maps` (coil, readout, phase encoding), the true `image` and the
    `target` (readout, phase encoding), the `mask`, `centre_lines`, `acceleration`, `sequence`, `noise_std` and the
    scan's `max`. Intensities are in units of the scan's 99th percentile.

    With a `transform`, an item is what that makes of the arguments that fastMRI's `SliceDataset` gives it.
    """

    def __init__(
        self,
        model: PhaseModel,
        settings: KspaceSettings,
        receiver: Receiver | None = None,
        transform: Callable[..., Any] | None = None,
    ) -> None:
        self.undersampling = Undersampling(settings.masks, settings.accelerations, settings.centre_fractions)
        self.phase, self.receiver = SlicePhase(model, settings), receiver or Receiver(settings)
        self.plane, self.seed, self.force, self.transform = settings.plane, settings.seed, settings.force, transform
        magnitude, dataset_dir, split = settings.magnitude, settings.dataset_dir, settings.split
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers see it change.
        found, is_folder = find_magnitudes(magnitude, dataset_dir)
        if is_folder and any(split_of(name.parts[0]) for name in found if len(name.parts) > 1):
            found = {name: source for name, source in found.items() if split_of(name.parts[0]) == split}
            if not found:
                raise MrsynthError(f"No subjects found in the {split} split of {magnitude or dataset_dir}.")
        sources = list(found.items())
        self.scans: dict[int, _ScanFacts] = {}
        self.store = Store(range(len(sources)), lambda index: self._prepare(index, *sources[index], is_folder))
        self.items = [(scan, index) for scan in range(len(sources)) for index in self.scans[scan].slices]

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, to get new draws."""
        self.epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, item: int) -> Any:
        example = self.example(item, int(self.epoch))
        if self.transform is None:
            return example
        number, index = self.items[item]
        scan, kspace, target = self.scans[number], example["kspace"], example["target"]
        acquired = self.receiver.frame.acquired_lines(kspace.shape[-1])
        attributes = {
            "padding_left": 0,
            "padding_right": acquired,
            "encoding_size": (*kspace.shape[1:], 1),
            "recon_size": (*target.shape, 1),
            "acquisition": "SYNTHETIC",
            "patient_id": scan.identity,
            "max": scan.maximum,
        }
        kspace[..., acquired:] = 0
        return self.transform(kspace.numpy(), None, target.numpy(), attributes, scan.name, index)

    def example(self, item: int, epoch: int, phase: Callable[[Tensor], Tensor] | None = None) -> dict[str, Any]:
        """An item before any transform. `phase` may change the drawn phase, which leaves all else as it is."""
        number, index = self.items[item]
        scan, magnitude, frame = self.scans[number], torch.tensor(self.store[number][index]), self.receiver.frame
        draw = self.seed, epoch, scan.identity, index
        generator = random_stream(*draw)
        # Successive epochs take turns among the sequences.
        turn = derive_seed(self.seed, scan.identity, index) + epoch
        angle, record = self.phase(magnitude, scan.working_size, scan.phase_noise, generator, scan.parameters, turn)
        signal = scan.budget.counted.signal(magnitude[None])[0]
        image = frame.placed(scan.encoding.orient(torch.polar(signal, phase(angle) if phase else angle)))
        setup = self.receiver.setup(frame.encoding(scan.encoding), scan.budget, derive_seed(*draw, "coils"))
        kind, acceleration, fraction = self.undersampling.choose(generator)
        kspace, maps, target = acquire(image, setup.coils.maps(index), frame, setup.noise, generator)
        sampled = self.undersampling.sampled(kspace, kind, acceleration, fraction, generator)
        sampled["mask"][..., frame.acquired_lines(kspace.shape[-1]) :] = False
        return sampled | {
            "masked_kspace": kspace * sampled["mask"],
            "kspace": kspace,
            "maps": maps,
            "image": image,
            "target": target,
            "sequence": record["sequence"] or "not stated",
            "noise_std": setup.noise.level,
            "max": scan.maximum,
        }

    def _prepare(self, number: int, name: Path, source: Source, is_folder: bool) -> Tensor:
        scan, sampler = MagnitudeScan.read(source, self.plane, self.force), self.phase.sampler
        encoding = Encoding.of(scan.slicing, self.receiver.phase_encode)
        self.scans[number] = _ScanFacts(
            "_".join(name.parts) + ".h5",
            scan.identity(name.as_posix() * is_folder),
            encoding,
            scan.working_size(self.phase.matrix),
            sampler.stated(source),
            0.0 if self.receiver.counts_input_noise else sampler.noise_of(scan),
            self.receiver.budget(scan.magnitude, encoding, scan.input_noise, scan.slicing.grid.name),
            float(scan.magnitude.max()),
            ((scan.magnitude > TISSUE).float().mean((1, 2)) > 0.02).nonzero()[:, 0].tolist(),
        )
        return scan.magnitude
