"""Train the brain finder."""

from pathlib import Path
from typing import Annotated

import torch
import torch.nn.functional as F
import typer
from heads import ANY_BRAIN, Anatomy, Heads
from torch import Tensor

from mrsynth.api.demo.head import simulate_head
from mrsynth.cohorts.subjects import find_subjects, in_split
from mrsynth.imaging.brain.network import BrainFinder
from mrsynth.imaging.geometry import Slicing
from mrsynth.imaging.intensity import tissue_median
from mrsynth.io.volumes import read_volume
from mrsynth.nn.devices import place
from mrsynth.training.schedule import rate_factor
from mrsynth.training.stage import optimizers
from phase_bicyclegan.scripts.pairs import find_pairs

RATE = 2e-3
BATCH = 16


def main(
    brains: Annotated[Path, typer.Option(help="Subjects without skulls, with any of T1, T1ce, T2 and FLAIR.")],
    bodies: Annotated[Path, typer.Option(help="Magnitude and phase of anything but heads.")],
    head: Annotated[Path, typer.Option(help="A whole head.")],
    head_brain: Annotated[Path, typer.Option(help="The same without its skull.")],
    out: Annotated[Path, typer.Option(help="The file of weights.")],
    steps: int = 9000,
) -> None:
    """Train on the train splits of BRAINS and BODIES, and on simulated brains."""
    torch.manual_seed(0)
    examinations = [subject.scans for subject in in_split(find_subjects(brains), "train")]
    examinations += [simulate_head(seed, voxel=2) for seed in range(2)]
    volumes = ((name, read_volume(scan)) for scans in examinations for name, scan in scans.items())
    anatomies = [Anatomy.of(volume, volume.voxels > 0, name.removesuffix("ce")) for name, volume in volumes]
    borrowed = Anatomy.of(read_volume(head), read_volume(head_brain).voxels > 0, "t1")
    magnitudes = (read_volume(pair.scans["magnitude"]) for pair in in_split(find_pairs(bodies), "train"))
    stacks = [Slicing.of(volume.grid).stack(volume.voxels) / tissue_median(volume) for volume in magnitudes]
    heads = Heads(anatomies, borrowed, stacks, seed=0)

    network, losses = place(BrainFinder(), "cpu"), []
    chosen = optimizers(network.unet, network.parameters(), RATE)
    for step in range(steps):
        images, labels = map(torch.stack, zip(*(heads.draw() for _ in range(BATCH)), strict=True))
        loss = cross_entropy(network(images), labels)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer in chosen:
            optimizer.param_groups[0]["lr"] = RATE * rate_factor(step / steps)
            optimizer.step()
        losses.append(loss.item())
        if (step + 1) % 250 == 0 or step + 1 == steps:
            print(f"step {step + 1}: loss {torch.tensor(losses[-250:]).mean():.4f}", flush=True)
            torch.save({name: weight.contiguous().half() for name, weight in network.state_dict().items()}, out)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Brain against outside at every pixel, and the contrast where there is one to learn."""
    outline = F.binary_cross_entropy_with_logits(logits[:, 1:].logsumexp(1) - logits[:, 0], (labels != 0).float())
    contrast = F.cross_entropy(
        logits[:, 1:], (labels - 1).clamp(min=ANY_BRAIN), ignore_index=ANY_BRAIN, reduction="none"
    )
    return outline + 0.5 * contrast.mean()


if __name__ == "__main__":
    typer.run(main)
