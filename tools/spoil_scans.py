"""Does the expected error pick out bad outputs? Spoils held-out scans on purpose, and compares it with the true one."""

import json
from pathlib import Path
from typing import Annotated

import nibabel as nib
import numpy as np
import typer
from scipy import fft, ndimage, stats

import mrsynth
from contrast_study.study import run_command
from mrsynth.cohorts.splits import held_out
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.evaluation.tables import markdown
from score_subsets import brain_error

SOURCES, TARGET = ("t1ce", "flair"), "t2"


def with_motion(scan: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The head lies some voxels elsewhere during a third of the phase-encoding lines outside the centre."""
    lines = fft.fftfreq(scan.shape[1])
    is_moved = (random.random(len(lines)) < 1 / 3) & (np.abs(lines) > 0.02)
    ramp = np.exp(2j * np.pi * lines * is_moved * random.normal(0, 4, len(lines)))
    return np.abs(fft.ifft(fft.fft(scan, axis=1) * ramp[:, None].astype(np.complex64), axis=1))


def with_noise(scan: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rician, at an SNR of 4."""
    real, imaginary = np.median(scan[scan > 0]) / 4 * random.standard_normal((2, *scan.shape), np.float32)
    return np.hypot(scan + real, imaginary)


def thick(scan: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return ndimage.uniform_filter1d(scan, 7, axis=2)


SPOILERS = {"none": lambda scan, _: scan, "7 mm slices": thick, "motion": with_motion, "heavy noise": with_noise}


def record_of(image: nib.Nifti1Image) -> dict[str, float]:
    return json.loads(image.header.extensions[0].content)


def main(
    data: Annotated[Path, typer.Argument(help="Stripped and aligned subjects with T1ce, FLAIR and T2, at 1 mm.")],
    other_organs: Annotated[list[Path] | None, typer.Argument(help="Magnitude images that show no brain.")] = None,
    model: Annotated[Path | None, typer.Option(help="A run, in place of the shipped model.")] = None,
) -> None:
    random, errors = np.random.default_rng(0), {name: [] for name in SPOILERS}
    for subject in held_out(find_subjects(data), None)[1]:
        images = {name: nib.load(subject.scans[name]) for name in (*SOURCES, TARGET)}
        scans = {name: image.get_fdata(dtype=np.float32) for name, image in images.items()}
        for kind, spoil in SPOILERS.items():
            given = {n: nib.Nifti1Image(spoil(scans[n], random) * (scans[n] > 0), images[n].affine) for n in SOURCES}
            made = mrsynth.synthesize_contrast(given, TARGET, model=model, force=True, register=False)
            errors[kind].append(
                (record_of(made)["expected_error"], brain_error(scans[TARGET], np.asarray(made.dataobj))[1])
            )
    clean, rows = np.array(errors["none"]), []
    for kind, pairs in errors.items():
        expected, true = np.array(pairs).T
        row = {"Spoilt by": kind, "Expected error": f"{expected.mean():.3f}", "True error": f"{true.mean():.3f}"}
        row["Above the same subject's clean one"] = f"{np.sum(expected > clean[:, 0])} of {len(clean)}"
        rows.append(row | {"Chance of being above any clean one": f"{np.mean(expected[:, None] > clean[:, 0]):.2f}"})
    print(markdown(rows))
    for name, pairs in {"the clean outputs": clean, "all": np.concatenate(list(errors.values()))}.items():
        print(f"Spearman's correlation of expected and true error over {name}: {stats.spearmanr(*pairs.T)[0]:.2f}")
    for path in other_organs or []:
        try:
            record = record_of(mrsynth.synthesize_contrast({SOURCES[0]: path}, TARGET, model=model, force=True))
        except mrsynth.MrsynthError as error:
            print(f"{path.name} is refused: {error}")
        else:
            print(f"{path.name}: {record['expected_error']:.3f}, flagged: {'shows_no_brain' in record}")


if __name__ == "__main__":
    run_command(main)
