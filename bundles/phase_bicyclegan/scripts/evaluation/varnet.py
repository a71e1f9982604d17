"""A small VarNet, which shows in minutes how well some k-space teaches a reconstructor."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from monai.apps.reconstruction.networks.nets.varnet import VariationalNetworkModel
from torch import Tensor, nn

from mrsynth.common.progress import progress_bar
from mrsynth.common.seeds import random_stream
from mrsynth.evaluation.metrics import psnr, ssim
from mrsynth.kspace.fourier import centred, cropped_readout, ifft2c, rss
from mrsynth.kspace.masks import sampling_mask
from mrsynth.training.schedule import rate_factor

CASCADES, WIDTH, LEARNING_RATE = 4, 16, 4e-3
STRIP = 48
"""Rows of a training example. The readout is sampled in full, so a strip across it is a whole problem."""


class Example(NamedTuple):
    """Full `kspace` (coil, readout, phase encoding), and the `mask` of the lines that a reconstructor is given."""

    kspace: Tensor
    mask: Tensor


def undersampled(kspace: Tensor, acceleration: float, *seed: object) -> Example:
    return Example(kspace, sampling_mask("random", kspace.shape[1:], acceleration, random_stream(*seed, "mask")))


def calibration_images(kspace: Tensor, mask: Tensor) -> Tensor:
    """Smooth coil images from the unbroken run of lines in the centre, and twice that share of the readout."""
    readout, lines = kspace.shape[-2:]
    offsets = (torch.arange(lines, device=mask.device) - lines // 2).abs()
    reach = float(torch.where(mask.flatten(), lines // 2, offsets).min()) / lines
    rows = (torch.arange(readout, device=mask.device) - readout // 2).abs() / readout
    along, across = ((torch.pi / 2 * (k / reach).clamp(max=1)).cos() for k in (rows / 2, offsets / lines))
    return ifft2c(kspace * (along[:, None] * across))


class CalibrationMaps(nn.Module):
    """Coil maps from the calibration lines. Minutes of training would not teach MONAI's learnt estimate."""

    def forward(self, kspace: Tensor, mask: Tensor) -> Tensor:
        coils = calibration_images(torch.view_as_complex(kspace), mask)
        return torch.view_as_real(coils / rss(coils).unsqueeze(1).clamp(min=1e-12))


class Refinement(nn.Module):
    """Convolutions that widen along the phase encoding, where aliasing spreads. They start at zero."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(2, WIDTH, 3, padding=1), nn.ReLU()]
        for dilation in (2, 4, 1):
            layers += [nn.Conv2d(WIDTH, WIDTH, 3, padding=(1, dilation), dilation=(1, dilation)), nn.ReLU()]
        last = nn.Conv2d(WIDTH, 2, 3, padding=1, bias=False)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(*layers, last)

    def forward(self, image: Tensor) -> Tensor:
        """(batch, 1, rows, columns, 2), as MONAI holds complex images."""
        return self.layers(image[:, 0].movedim(-1, 1)).movedim(1, -1)[:, None].contiguous()


class VarNet(nn.Module):
    """MONAI's cascades. It sees the acquired lines alone, in units of their own smooth image."""

    def __init__(self) -> None:
        super().__init__()
        self.model = VariationalNetworkModel(CalibrationMaps(), Refinement(), CASCADES)

    def forward(self, example: Example) -> Tensor:
        """The root sum of squares (readout, phase encoding)."""
        device = next(self.parameters()).device
        mask = example.mask.to(device)
        acquired = example.kspace.to(device) * mask
        scale = _scale(Example(acquired, mask))
        return scale * self.model(torch.view_as_real(acquired / scale)[None], mask.view(1, 1, 1, -1, 1))[0]


def _scale(example: Example) -> Tensor:
    peak = example.kspace.abs().max().clamp(min=1e-30)
    return peak * rss(calibration_images(example.kspace / peak, example.mask)).quantile(0.98).clamp(min=1e-12)


def _strip(example: Example, generator: torch.Generator) -> Example:
    """Cut a strip around a random row, which is the likelier the more signal it has."""
    readout = example.kspace.shape[1]
    if readout <= STRIP:
        return example
    centre = centred(example.kspace, (readout, 8))
    row = int(torch.multinomial(rss(ifft2c(centre / centre.abs().max())).sum(1) ** 2, 1, generator=generator))
    start = min(max(row - STRIP // 2, 0), readout - STRIP)
    return Example(cropped_readout(example.kspace, STRIP, start).contiguous(), example.mask)


def train(example: Callable[[int], Example], steps: int, seed: int, device: torch.device) -> VarNet:
    """Train with L1 on the example of each step. One seed gives the same first weights whatever the examples."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = VarNet().to(device)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    with progress_bar() as bar, torch.enable_grad():
        for step in bar.track(range(steps), description="Training a VarNet"):
            strip = _strip(example(step), random_stream(seed, step, "strip"))
            strip = Example(strip.kspace / _scale(strip), strip.mask)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate_factor(step / steps)
            optimizer.zero_grad()
            F.l1_loss(network(strip), rss(ifft2c(strip.kspace)).to(device)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
    return network.eval()


def seconds_per_step(example: Callable[[int], Example], device: torch.device, steps: int = 6) -> float:
    train(example, 1, 0, device)  # The first step loads libraries.
    start = time.monotonic()
    train(example, steps, 0, device)
    return (time.monotonic() - start) / steps


@torch.no_grad()
def reconstruct(network: VarNet | None, example: Example) -> np.ndarray:
    """The full image, which peaks at one, and the network's or else the zero-filled: (2, readout, lines)."""
    kspace = example.kspace / example.kspace.abs().max()
    target = rss(ifft2c(kspace))
    made = rss(ifft2c(kspace * example.mask)) if network is None else network(Example(kspace, example.mask)).cpu()
    return (torch.stack([target, made]) / target.max()).numpy()


def score(network: VarNet | None, examples: Iterable[Example]) -> dict[str, float]:
    """Means over slices, each with its own maximum as the peak."""
    rows = []
    for example in examples:
        truth, made = reconstruct(network, example)
        nmse = np.sum((truth - made) ** 2) / np.sum(truth**2)
        rows.append([psnr(truth, made, 1), ssim(truth[None], made[None], 1)[0], nmse])
    return dict(zip(("psnr", "ssim", "nmse"), np.mean(rows, 0).tolist(), strict=True))
