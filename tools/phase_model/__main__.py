"""Train the shipped phase model: on measured phase, and on simulated heads and knees for what that lacks."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import nibabel as nib
import numpy as np
import typer
from anatomy import head, knee
from echoes import Body, shimmed_field

import mrsynth
from mrsynth.common.progress import log
from mrsynth.io.files import write_json
from mrsynth.io.parameters import GRADIENT_ECHO, SEQUENCES, ScanParameters

MEASURED = {
    "abdomens": "abdomen_phase/{}/sub-*",
    "bodies": "more_phase/{}/sub-fatwater*",
    "low_field": "more_phase/{}/sub-[pv]*",
}
SHARES = {"abdomens": 0.33, "bodies": 0.24, "low_field": 0.12, "heads": 0.24, "knees": 0.07}
SLICES_PER_SCAN = 3


def main(
    data: Annotated[Path, typer.Argument(help="Holds abdomen_phase, more_phase and head_labels.")],
    out: Annotated[Path, typer.Option(help="The folder that becomes the trained bundle.")],
    epochs: Annotated[int, typer.Option(help="Of 250 steps each.")] = 40,
    scans: Annotated[int, typer.Option(help="To simulate of each head. A knee gets a third as many.")] = 72,
) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    with TemporaryDirectory() as scratch:
        lay_out(data, Path(scratch), scans)
        settings = {"matrix": 128, "anatomy": "brain, knee and body", "shares": SHARES, "precision": "float32"}
        mrsynth.train("phase", scratch, out, epochs=epochs, steepness_weight=0.4, **settings)


def lay_out(data: Path, folder: Path, scans: int) -> None:
    """Link the measured subjects into one data set, and write the simulated ones beside them."""
    labels = sorted(data.glob("head_labels/*.nii.gz"))
    if not labels:
        raise mrsynth.MrsynthError(f"{data} has no head_labels. Give the folder that holds them.")
    for split in ("train", "val"):
        for cohort, pattern in MEASURED.items():
            for subject in data.glob(pattern.format(split)):
                (folder / split / cohort).mkdir(parents=True, exist_ok=True)
                (folder / split / cohort / subject.name).symlink_to(subject.resolve())
    random = np.random.default_rng(0)
    for number, path in enumerate(labels):
        log.info("Simulating head and knee %d of %d", number + 1, len(labels))
        write_scans(head(path, random), folder / f"train/heads/sub-head{number}", scans, random)
        write_scans(knee(random), folder / f"train/knees/sub-knee{number}", max(scans // 3, 1), random)


def write_scans(tissues: np.ndarray, folder: Path, count: int, random: np.random.Generator) -> None:
    body = Body(tissues, shimmed_field(tissues))
    for run in range(count):
        sequence, tesla, axis = SEQUENCES[run % 2], random.choice([1.5, 3.0]), random.choice([0, 1, 2, 2])
        echo_time = round(2 * 10 ** random.random() * 2) / 2 if sequence == GRADIENT_ECHO else None
        parameters = ScanParameters(sequence, echo_time, tesla)
        volume = np.stack([body.slice(parameters, axis, random) for _ in range(SLICES_PER_SCAN)], axis)
        name = f"{folder.name}_run-{run}_part-{{}}_MR"
        sidecar = {"PulseSequenceType": sequence, "EchoTime": echo_time and echo_time / 1000}
        write_json(folder / f"{name.format('phase')}.json", sidecar | {"MagneticFieldStrength": tesla})
        affine = np.diag([*np.where(np.arange(3) == axis, 5.0, 2.0), 1])
        for part, values in {"mag": np.abs(volume), "phase": np.angle(volume)}.items():
            nib.save(nib.Nifti1Image(values.astype(np.float32), affine), folder / f"{name.format(part)}.nii")


if __name__ == "__main__":
    try:
        typer.run(main)
    except mrsynth.MrsynthError as error:
        raise SystemExit(f"Error: {error}") from None
