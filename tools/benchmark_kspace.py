"""Time the on-the-fly k-space data set, and whole `mrsynth kspace` runs, on the simulated head."""

import tempfile
import time

import typer
from torch.utils.data import DataLoader

import mrsynth
from mrsynth.demo.head import simulate_head


def main(coils: int = 8) -> None:
    """Print slices a second for a small and a large matrix."""
    print("| Matrix | Data set | With 2 workers | fastMRI | ISMRMRD | BART |\n|---|---|---|---|---|---|")
    for voxel in (2, 1):
        head = simulate_head(voxel=voxel)["t2"]
        dataset = mrsynth.kspace_dataset(head, coils=coils)
        rates = []
        for workers in (0, 2):
            loader = DataLoader(dataset, num_workers=workers)
            start = time.perf_counter()
            rates.append(sum(1 for _ in range(3) for _ in loader) / (time.perf_counter() - start))
        for file_format in ("fastmri", "ismrmrd", "bart"):
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                mrsynth.simulate_kspace(head, 2, coils=coils, format=file_format, out=folder)
                rates.append(2 * head.shape[2] / (time.perf_counter() - start))
        print(f"| {head.shape[0]}x{head.shape[1]} | {' | '.join(f'{rate:.0f}' for rate in rates)} |")


if __name__ == "__main__":
    typer.run(main)
