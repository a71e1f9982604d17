"""Train the shipped contrast model: widen that of release 0.3.0, and train it on many more patients."""

import logging
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import torch
import typer

import mrsynth
from contrastive_synthesis.scripts.networks import SynthesisNetwork
from mrsynth.api.shipped import shipped_bundle
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.common.progress import log
from mrsynth.io.files import write_json
from mrsynth.io.tensors import read_tensors
from mrsynth.runs.folder import read_config
from mrsynth.runs.saved import weights_path

FIRST_WEIGHTS = "00d6846:bundles/contrastive_synthesis/models/model.pt"
"""In git. The model card of that commit says how they were trained."""
SETTINGS = {"batch_size": 10, "patch_size": 96, "learning_rate": 0.0007, "encoder_share": 0.003, "epoch_steps": 500}
SETTINGS |= {"augmentation": 0.5, "distortion": 0.3}  # So many patients need less than the default, which blurs.


def main(
    data: Annotated[Path, typer.Argument(help="Holds brats18, ms_raw and ms_lesions.")],
    brats23: Annotated[Path, typer.Argument(help="Holds train and val of BraTS 2023.")],
    out: Annotated[Path, typer.Option(help="The folder that becomes the trained bundle.")],
    epochs: Annotated[int, typer.Option(help="Of 500 steps each.")] = 18,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps the prepared scans.")] = None,
    resume: bool = False,
) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    with TemporaryDirectory() as scratch:
        write_json(datalist := Path(scratch, "datalist.json"), entries(data, brats23))
        origin = write_origin(Path(scratch, "origin"))
        options = {"pretrained": origin, "epochs": epochs, "cache_dir": cache, "resume": resume}
        mrsynth.train("contrast", datalist, out, **options, **SETTINGS)


def write_origin(folder: Path) -> Path:
    """A bundle with today's network, which computes what that of release 0.3.0 did."""
    shutil.copytree(shipped_bundle("contrast") / "configs", folder / "configs")
    write_json(folder / "models/trained_on.json", {"scans": [], "stripped": True})
    weights_path(folder).write_bytes(subprocess.check_output(["git", "show", FIRST_WEIGHTS], cwd=Path(__file__).parent))
    shape = read_config(folder, "inference")["network_def"]
    torch.manual_seed(0)
    network = SynthesisNetwork(shape["contrasts"], shape["slices"], shape["widths"], shape["uncertainty"])
    torch.save(widened(read_tensors(weights_path(folder)), network), weights_path(folder))
    return folder


def widened(narrow: dict[str, torch.Tensor], network: SynthesisNetwork) -> dict[str, torch.Tensor]:
    """Weights for a network with more channels and slices. What is new has no effect on what was there, at first."""
    stem, count, weights = "unet.downs.0.reduce.weight", len(network.contrasts), network.state_dict()
    images, edges = narrow[stem][:, :-count].unflatten(1, (count, -1)), narrow[stem][:, -count:]
    more = (network.slices - images.shape[2]) // 2
    images = torch.nn.functional.pad(images, [0, 0, 0, 0, more, more])
    for name, weight in (narrow | {stem: torch.cat([images.flatten(1, 2), edges], 1)}).items():
        weights[name][: len(weight)] = 0
        weights[name][tuple(map(slice, weight.shape))] = weight
    return weights


def entries(data: Path, brats23: Path) -> list[dict[str, str]]:
    """The datalist, in which each folder is a cohort."""
    listed = []
    folders = {name: data / name for name in ("brats18", "ms_raw", "ms_lesions")} | {"brats23": brats23}
    for cohort, folder in folders.items():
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
