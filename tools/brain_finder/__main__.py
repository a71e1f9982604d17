"""Train the brain finder, starting from the weights of release 0.3.0."""

import io
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import torch
import torch.nn.functional as F
import typer
from anatomy import Anatomy
from heads import ANY_BRAIN, Heads
from torch import Tensor

from mrsynth.api.demo.head import simulate_head
from mrsynth.cohorts.examination import Examination
from mrsynth.cohorts.subjects import find_subjects, in_split
from mrsynth.imaging.brain.network import CLASSES, BrainFinder
from mrsynth.imaging.geometry import Slicing
from mrsynth.imaging.intensity import tissue_median
from mrsynth.io.volumes import read_volume
from mrsynth.nn.devices import place
from mrsynth.training.schedule import rate_factor
from mrsynth.training.stage import optimizers
from phase_bicyclegan.scripts.pairs import find_pairs

FIRST_WEIGHTS = "00d6846:src/mrsynth/brain/weights.pt"
"""In git. They were trained by the tool of that commit."""
RATE, BATCH = 1.5e-3, 16


def main(
    data: Annotated[Path, typer.Argument(help="Holds brats18, ixi_heads, ms_raw, head_labels and abdomen_phase.")],
    brats23: Annotated[Path, typer.Argument(help="Holds train of BraTS 2023.")],
    out: Annotated[Path, typer.Option(help="The file of weights.")],
    steps: int = 6000,
    start: Annotated[Path | None, typer.Option(help="Weights to go on from, in place of the first.")] = None,
) -> None:
    torch.manual_seed(0)
    subjects = [
        subject for folder in (data / "brats18", brats23) for subject in in_split(find_subjects(folder), "train")
    ]
    examinations = [*(subject.scans for subject in subjects), *(simulate_head(seed, voxel=2) for seed in range(4))]
    volumes = ({name: read_volume(scan) for name, scan in scans.items()} for scans in examinations)
    magnitudes = (
        read_volume(pair.scans["magnitude"]) for pair in in_split(find_pairs(data / "abdomen_phase"), "train")
    )
    heads = Heads(
        brains=[anatomy for scans in volumes for anatomy in Anatomy.of_brains(scans)],
        heads=list(real_heads(data)),
        label_maps=[Anatomy.of_labels(path) for path in sorted(data.glob("head_labels/*.nii.gz"))],
        bodies=[Slicing.of(volume.grid).stack(volume.voxels) / tissue_median(volume) for volume in magnitudes],
    )
    network, losses = first_network(), []
    if start:
        network.load_state_dict(torch.load(start))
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


def real_heads(data: Path) -> Iterator[Anatomy]:
    """IXI's heads have masks. The others get the installed finder's verdict on all their scans together."""
    for path in sorted(data.glob("ixi_heads/train/*-T1.nii.gz")):
        mask = read_volume(path.with_name(path.name.replace("-T1", "-mask")))
        yield Anatomy.of_head(read_volume(path), mask.voxels > 0, "t1")
    for subject in find_subjects(data / "ms_raw"):
        examination = Examination.read(subject.scans, [])
        for name, scan in examination.scans.items():
            contrast = "t1ce" if name == "t1" else name  # This study's T1 was acquired after gadolinium.
            yield Anatomy.of_head(scan.volume, examination.brain(scan.volume.grid), contrast)


def first_network() -> BrainFinder:
    """Release 0.3.0 had no class for T1ce, which starts as T1's."""
    stored = subprocess.check_output(["git", "show", FIRST_WEIGHTS], cwd=Path(__file__).parent)
    weights, network = torch.load(io.BytesIO(stored)), BrainFinder()
    rows = [("outside", "t1", "t2", "flair", "other").index(name.removesuffix("ce")) for name in CLASSES]
    network.load_state_dict(weights | {name: weights[name][rows] for name in ("head.weight", "head.bias")})
    return place(network, "cpu")


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Brain against outside at every pixel, and the contrast where there is one to learn."""
    outline = F.binary_cross_entropy_with_logits(logits[:, 1:].logsumexp(1) - logits[:, 0], (labels != 0).float())
    contrast = F.cross_entropy(
        logits[:, 1:], (labels - 1).clamp(min=ANY_BRAIN), ignore_index=ANY_BRAIN, reduction="none"
    )
    return outline + 0.5 * contrast.mean()


if __name__ == "__main__":
    typer.run(main)
