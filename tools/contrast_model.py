"""Train the shipped contrast model, on glioma patients of many hospitals and on two with multiple sclerosis."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import mrsynth
from mrsynth.files import write_json
from mrsynth.progress import log
from mrsynth.subjects import find_subjects

SETTINGS = {"batch_size": 64, "patch_size": 128, "learning_rate": 0.002, "encoder_share": 0.01, "strip": True}


def main(
    data: Annotated[Path, typer.Argument(help="Holds brats18, ms_raw and ms_lesions.")],
    brats23: Annotated[Path, typer.Argument(help="Holds train and val of BraTS 2023.")],
    out: Annotated[Path, typer.Option(help="The folder that becomes the trained bundle.")],
    epochs: Annotated[int, typer.Option(help="Of 500 steps each.")] = 30,
    resume: bool = False,
) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    with TemporaryDirectory() as scratch:
        write_json(datalist := Path(scratch, "datalist.json"), entries(data, brats23))
        mrsynth.train("contrast", datalist, out, epochs=epochs, resume=resume, **SETTINGS)


def entries(data: Path, brats23: Path) -> list[dict[str, str]]:
    """The datalist. Both releases of BraTS are one cohort, since the later one continues the earlier."""
    listed = []
    for folder in (data / "brats18", brats23, data / "ms_raw", data / "ms_lesions"):
        cohort = folder.name if folder.name.startswith("ms_") else "glioma"
        for subject in find_subjects(folder):
            files = subject.scans | ({"seg": subject.labels["lesion"]} if subject.labels else {})
            if cohort == "ms_raw":  # Its T1 was acquired after gadolinium.
                files["t1ce"] = files.pop("t1")
            if subject.split != "test" and len(subject.scans) > 1:
                facts = {"subject": subject.person, "split": subject.split, "cohort": cohort}
                listed.append(facts | {name: str(path.resolve()) for name, path in files.items()})
    return listed


if __name__ == "__main__":
    try:
        typer.run(main)
    except mrsynth.MrsynthError as error:
        raise SystemExit(f"Error: {error}") from None
