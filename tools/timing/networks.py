"""Seconds for one large volume in memory, through our networks and through the references in float32."""

import time
from collections.abc import Callable
from functools import partial

import nibabel as nib
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import mrsynth
from contrastive_synthesis.scripts.inference.prediction import predict
from contrastive_synthesis.scripts.model import ContrastModel
from mrsynth.nn.devices import choose_device
from phase_bicyclegan.scripts.reference import ReferenceGenerator
from pix2pix import Pix2Pix

from .inputs import SOURCES, TARGET, Inputs

BATCHES = {"one slice at a time": 1, "batches of 8": 8}


def contrast_seconds(inputs: Inputs) -> tuple[dict[str, float], dict[str, float]]:
    """Ours by input, and pix2pix's by batch."""
    network = ContrastModel().network(choose_device())
    sources = torch.stack([_slices(nib.load(inputs.scan(name))) for name in SOURCES])

    def ours(background: float) -> float:
        volume = torch.zeros(len(network.contrasts), *sources.shape[1:])
        volume[list(map(network.contrasts.index, SOURCES))] = sources + background
        return _fastest(lambda: predict(network, volume, [network.contrasts.index(TARGET)], True, "auto"), 3)

    seconds = {"a brain without its skull": ours(0), "no empty voxel to skip": ours(0.01)}
    return seconds, _reference(Pix2Pix(len(SOURCES)), sources.transpose(0, 1), [()], repeats=2)


def phase_seconds(inputs: Inputs) -> tuple[float, dict[str, float]]:
    """Four samples. Ours is the whole Python call, with checks and noise; the reference's is its network alone."""
    image = nib.load(inputs.scan(TARGET))
    image = nib.Nifti1Image(image.get_fdata(dtype="float32"), image.affine)
    codes = [(z,) for z in torch.randn(4, 1, 8, device=choose_device())]
    reference = _reference(ReferenceGenerator(8), _slices(image)[:, None], codes, repeats=1)
    return _fastest(lambda: mrsynth.sample_phase(image, 4), 3), reference


def _reference(network: nn.Module, slices: Tensor, codes: list[tuple[Tensor, ...]], repeats: int) -> dict[str, float]:
    """One pass over the slices, padded to 256, for each of the codes."""
    device = choose_device()
    network, slices = network.to(device).eval(), F.pad(slices, [8] * 4)

    def run(batch: int, slices: Tensor) -> None:
        for code in codes:
            for part in slices.split(batch):
                network(part.to(device), *(z.expand(len(part), -1) for z in code)).cpu()

    _fastest(partial(run, 1, slices[:2]), 1)  # warms up
    return {name: _fastest(partial(run, batch, slices), repeats) for name, batch in BATCHES.items()}


def _slices(image: nib.Nifti1Image) -> Tensor:
    stack = torch.tensor(image.get_fdata(dtype="float32").T)
    return stack / stack[stack > 0].median()


@torch.no_grad()
def _fastest(run: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
