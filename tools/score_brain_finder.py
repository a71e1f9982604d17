"""Score the brain finder on held-out scans: its outline, and how it tells contrasts apart."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from mrsynth.cohorts.examination import CLASS_OF, Examination, Scan, mistaken_for
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.evaluation.tables import markdown
from mrsynth.io.volumes import read_volume

COHORTS = {
    "val": ("brats18/val", "ms_lesions/val"),
    "test": (
        "brats18/test",
        "ms_aligned",
        "ms_unaligned",
        "ixi_heads/test",
        "proton_density",
        "formats/head_with_neck",
    ),
}


def main(
    data: Annotated[Path, typer.Argument(help="Holds the folders that COHORTS names.")],
    brats23: Annotated[Path, typer.Argument(help="Holds val and test of BraTS 2023.")],
    split: str = "test",
) -> None:
    scans = list(held_out([*(data / folder for folder in COHORTS[split]), brats23 / split]))
    swaps = [(other, scan) for name, scan in scans for other in ("t1", "t2", "flair") if other != CLASS_OF[name]]
    t1s = [(name, scan.appearance.enhanced) for name, scan in scans if CLASS_OF[name] == "t1"]
    counts = {
        "Rightly named scans that are refused": [bool(mistaken_for(name, scan.appearance)) for name, scan in scans],
        "Swaps among T1, T2 and FLAIR that are caught": [
            bool(mistaken_for(name, scan.appearance)) for name, scan in swaps
        ],
        "T1 and T1ce that are told apart": [(enhanced > 0.5) == (name == "t1ce") for name, enhanced in t1s],
    }
    rows = [{"Measure": name, "Result": f"{sum(found)} of {len(found)}"} for name, found in counts.items()]
    if split == "test":
        dices = sorted(map(dice, data.glob("ixi_heads/test/*-T1.nii.gz")))
        rows.append({"Measure": "Dice of each IXI head", "Result": ", ".join(f"{value:.3f}" for value in dices)})
    print(markdown(rows))


def held_out(folders: list[Path]) -> Iterator[tuple[str, Scan]]:
    for subject in (subject for folder in folders for subject in find_subjects(folder)):
        for name in subject.scans.keys() & CLASS_OF.keys():
            if scan := Scan.read(name, subject.scans[name], is_ct=False, force=True):
                yield name, scan


def dice(head: Path) -> float:
    mask = read_volume(head.with_name(head.name.replace("-T1", "-mask")))
    found, given = Examination.read({"t1": head}, []).brain(mask.grid), mask.voxels > 0
    return float(2 * (found & given).sum() / (found.sum() + given.sum()))


if __name__ == "__main__":
    typer.run(main)
