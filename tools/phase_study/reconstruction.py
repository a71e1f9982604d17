"""Training fastMRI's VarNet on one kind of phase, and scoring it on measured phase."""

from functools import cached_property
from pathlib import Path
from typing import Any

import fastmri
import numpy as np
import torch
from fastmri.models import NormUnet, VarNetBlock
from phases import Phase, measured
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import Tensor, nn

from mrsynth.errors import MrsynthError
from mrsynth.files import replacing
from mrsynth.hardware import choose_device
from mrsynth.kspace.coils import LoopArray
from mrsynth.kspace.encoding import Encoding
from mrsynth.kspace.fourier import combine, encode
from mrsynth.progress import progress_bar
from mrsynth.seeds import derive_seed, random_stream
from mrsynth.splits import SPLITS
from mrsynth.subjects import in_split
from mrsynth.training.schedule import rate_factor
from phase_bicyclegan.scripts.dataset import undersampled
from phase_bicyclegan.scripts.pairs import find_pairs
from phase_bicyclegan.scripts.preparation import TISSUE
from phase_bicyclegan.scripts.slices import Slices, usual_matrix

COILS, SNR, LEARNING_RATE = 4, 40, 6e-3


def sense(kspace: Tensor, mask: Tensor, maps: Tensor, iterations: int = 15) -> Tensor:
    """The least-squares image, by Nesterov's accelerated gradient descent."""
    image = previous = combine(kspace, maps)
    for step in range(iterations):
        ahead = image + step / (step + 3) * (image - previous)
        previous, image = image, ahead - combine(encode(ahead, maps) * mask - kspace, maps)
    return image


class VarNet(nn.Module):
    """Four of fastMRI's cascades. They get the true maps, and start from SENSE.

    Minutes of training are too few to learn maps or unfolding: without this start, they end below plain SENSE.
    """

    def __init__(self) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(VarNetBlock(NormUnet(chans=8, num_pools=2)) for _ in range(4))
        for cascade in self.cascades:  # each starts as data consistency alone
            for weight in cascade.model.unet.up_conv[-1][-1].parameters():
                nn.init.zeros_(weight)

    def forward(self, example: dict[str, Any]) -> Tensor:
        """The magnitude (rows, columns) of an undersampled example."""
        device = next(self.parameters()).device
        acquired, mask, maps = (example[name].to(device) for name in ("masked_kspace", "mask", "maps"))
        kspace = encode(sense(acquired, mask, maps), maps)
        kspace, acquired, maps = (torch.view_as_real(values)[None] for values in (kspace, acquired, maps))
        for cascade in self.cascades:
            kspace = cascade(kspace, acquired, mask.view(1, 1, 1, -1, 1), maps)
        return fastmri.rss_complex(fastmri.ifft2c(kspace), dim=1)[0]


def fastmri_scores(truth: np.ndarray, made: np.ndarray) -> dict[str, float]:
    """Of one volume, with its true maximum as the peak."""
    peak = truth.max()
    return {
        "psnr": peak_signal_noise_ratio(truth, made, data_range=peak),
        "ssim": np.mean([structural_similarity(a, b, data_range=peak) for a, b in zip(truth, made, strict=True)]),
        "nmse": np.sum((truth - made) ** 2) / np.sum(truth**2),
    }


class Study:
    """For one seed, every row has the same first weights, slices, maps, noise and masks. Only the phase differs."""

    def __init__(self, data: Path, out: Path, steps: int) -> None:
        self.data, self.out, self.steps, self.device = data, out, steps, choose_device()
        pairs = find_pairs(data)
        self.matrix = usual_matrix(in_split(pairs, "train"), None)
        self.splits = {name: Slices(in_split(pairs, name), self.matrix, None, str(out), 1) for name in SPLITS}
        if not all(map(len, self.splits.values())):
            raise MrsynthError(f"{data} needs train, val and test folders, or at least ten subjects.")

    @cached_property
    def encoding(self) -> Encoding:
        """One coronal slice, encoded from left to right."""
        return Encoding((1, self.matrix, self.matrix), np.eye(4)[:, [1, 2, 0, 3]], (1, 2, 0))

    def row(self, name: str, phase: Phase, acceleration: int, seed: int) -> dict[str, Any]:
        network = self.train(phase, acceleration, seed)
        scores = {split: self.score(network, split, acceleration) for split in ("val", "test")}
        if seed == 0:
            self._keep_picture(network, name, acceleration)
        return scores

    def train(self, phase: Phase, acceleration: int, seed: int) -> VarNet:
        torch.manual_seed(seed)
        network = VarNet().to(self.device)
        optimizer = torch.optim.Adam(network.parameters(), fused=True)
        with progress_bar() as bar:
            for step in bar.track(range(self.steps), description="VarNet"):
                batch = self.splits["train"].draw(derive_seed(seed, step))
                example = self._example(batch["magnitude"][0, 0], batch["phase"][0, 0], phase, acceleration, seed, step)
                optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate_factor(step / self.steps)
                optimizer.zero_grad()
                nn.functional.l1_loss(network(example), example["target"].to(self.device)).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
        return network.eval()

    def score(self, network: VarNet, split: str, acceleration: int) -> dict[str, float]:
        """Means over the split's volumes, which have their measured phase."""
        volumes = filter(len, self.splits[split].store)
        rows = [fastmri_scores(*self._volume(network, volume, acceleration, n)) for n, volume in enumerate(volumes)]
        return {name: round(float(np.mean([row[name] for row in rows])), 4) for name in rows[0]}

    @torch.no_grad()
    def _volume(self, network: VarNet, volume: np.ndarray, acceleration: int, number: int) -> np.ndarray:
        """The target and the reconstruction: (2, slices, rows, columns)."""
        examples = [
            self._example(magnitude, phase, measured, acceleration, "score", number, index)
            for index, (magnitude, phase, _) in enumerate(torch.tensor(volume).float())
        ]
        return np.stack([(e["target"], network(e).cpu()) for e in examples], 1)

    def _keep_picture(self, network: VarNet, name: str, acceleration: int) -> None:
        pair = self._volume(network, next(filter(len, self.splits["test"].store)), acceleration, 0)
        with replacing(self.out / "pictures" / f"{name} R{acceleration}.npy") as partial:
            np.save(partial, pair[:, pair.shape[1] // 2])

    def _example(
        self, magnitude: Tensor, true: Tensor, phase: Phase, acceleration: int, *seed: object
    ) -> dict[str, Any]:
        image = torch.polar(magnitude, phase(magnitude, true, random_stream(*seed, "phase")))
        maps = LoopArray(COILS, self.encoding, derive_seed(*seed, "coils")).maps(0)
        noise = float(magnitude[magnitude > TISSUE].mean()) / SNR
        return undersampled(image, maps, noise, "random", acceleration, random_stream(*seed, "scan"))
