"""Time one 240x240x155 volume through the shipped contrast network and through pix2pix's, in one run.

Both get two sources that are already in memory. pix2pix runs in float32, slice by slice as its authors ship it and
also in batches; ratios are against the faster of the two.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
import typer
from monai.bundle import ConfigWorkflow
from torch import Tensor

from mrsynth.demo.head import simulate_head
from mrsynth.hardware import has_bfloat16
from mrsynth.shipped import shipped_bundle
from pix2pix import Pix2Pix

SHAPE = (155, 240, 240)
SOURCES = ("t1ce", "flair")


def brain(contrasts: list[str]) -> Tensor:
    """The simulated brain in the middle of the volume: (contrasts, slices, rows, columns), with the sources alone."""
    head = simulate_head()
    volume = torch.zeros(len(contrasts), *SHAPE)
    for name in SOURCES:
        stack = torch.from_numpy(np.asarray(head[name].dataobj).T[: SHAPE[0]])
        volume[contrasts.index(name), :, 3:236, 21:218] = stack / stack[stack > 0].median()
    return volume


def main(repeats: int = 3) -> None:
    """Print the median of REPEATS timings, taken in turns so that all meet the same load."""
    config = ConfigWorkflow(str(shipped_bundle("contrast") / "configs/inference.json"), workflow_type="inference")
    config.initialize()
    network, inferer, device = config.parser.get_parsed_content("network"), config.inferer, config.device
    volume = brain(network.contrasts)
    given = [network.contrasts.index(name) for name in SOURCES]
    full = volume.clone()
    full[given] += 0.01
    rival = Pix2Pix(len(SOURCES)).to(device).eval()
    slices = F.pad(volume[given].transpose(0, 1), [8] * 4)

    def pix2pix(batch: int) -> list[Tensor]:
        return [rival(part.to(device)).cpu() for part in slices.split(batch)]

    runs: dict[str, Callable[[], object]] = {
        "pix2pix, one slice at a time": lambda: pix2pix(1),
        "pix2pix, batches of 8": lambda: pix2pix(8),
        "mrsynth, a brain without its skull": lambda: inferer(volume[None], network),
        "mrsynth, no empty voxel to skip": lambda: inferer(full[None], network),
    }
    timings: dict[str, list[float]] = {name: [] for name in runs}
    with torch.no_grad():
        for _ in range(repeats):
            for name, run in runs.items():
                start = time.perf_counter()
                run()
                timings[name].append(time.perf_counter() - start)
    seconds = {name: float(np.median(times)) for name, times in timings.items()}
    reference = min(value for name, value in seconds.items() if name.startswith("pix2pix"))
    print(f"{device}, {torch.get_num_threads()} threads, {'bfloat16' if has_bfloat16(device) else 'float32'}\n")
    print("| Network | Seconds | Speed-up |\n|---|---|---|")
    for name, value in seconds.items():
        print(f"| {name} | {value:.2f} | {reference / value:.1f} |")


if __name__ == "__main__":
    typer.run(main)
