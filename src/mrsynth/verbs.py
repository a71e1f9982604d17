"""The Python interface. Each verb runs a bundle's config, so all interfaces give the same voxels.

MONAI takes seconds to import, so it is imported on the first call.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from .errors import MrsynthError, require_choice, unwrapped_errors
from .shipped import BUNDLES, OVERLAYS, model_folder, shipped_bundle

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from phase_bicyclegan.scripts.dataset import KspaceDataset

    from .checking import Finding
    from .volumes import Source

Location = str | PathLike[str]


@overload
def synthesize_contrast(inputs: Mapping[str, Source], target: str | None = None, **options: Any) -> Nifti1Image: ...
@overload
def synthesize_contrast(inputs: Location, target: str | None = None, **options: Any) -> list[Nifti1Image]: ...
def synthesize_contrast(
    inputs: Mapping[str, Source] | Location,
    target: str | None = None,
    *,
    out: Location | None = None,
    sources: Sequence[str] | None = None,
    model: Location | None = None,
    **settings: Any,
) -> Nifti1Image | list[Nifti1Image]:
    """Make a missing contrast, on the grid of the first input, or for a data set on each subject's finest.

    Args:
        inputs: One subject's scans by contrast, as paths, nibabel images or `MetaTensor`s; or a data set.
        target: The contrast to make. For a folder, the default is every contrast that a subject lacks.
        out: The file to write, or for a folder of subjects the folder. Without it, nothing is written.
        sources: For a folder, the contrasts to start from. The default is all that a subject has.
        model: A finished run, in place of the shipped model.
        settings: Others of `inference.json`, such as `uncertainty`, `grid`, `complete`, `overwrite` and `device`.

    Returns:
        The image; or for a folder, the images that were made. With `uncertainty=True`, each one's `extra["sd"]` is
        the image of its standard deviation.

    Example:
        t2 = synthesize_contrast({"t1ce": "t1ce.nii.gz", "flair": "flair.nii.gz"}, "t2")
    """
    settings |= {"target": target, "sources": sources}
    if isinstance(inputs, Mapping):
        if not inputs:
            raise MrsynthError("No input was given. Give at least one scan with its contrast.")
        return _infer("contrast", model, settings | {"inputs": inputs, "output_file": out, "output_dir": None})[0]
    return _infer("contrast", model, settings | {"dataset_dir": inputs, "output_dir": out})


def sample_phase(
    magnitude: Source,
    samples: int | None = None,
    *,
    seed: int = 0,
    like: Source | None = None,
    out: Location | None = None,
    model: Location | None = None,
    **settings: Any,
) -> list[Nifti1Image]:
    """Draw plausible phases, in radians and on the magnitude's grid.

    Args:
        magnitude: A path, a nibabel image or a `MetaTensor`; or a folder of scans.
        samples: How many random phases to draw of each scan. The default is four, or none with `like`.
        seed: With the scan's content and a sample's number, it decides the sample.
        like: Measured phase of the same scan. The first result is then its encoded sample.
        out: The folder to write to. Without it, nothing is written.
        model: A finished run, in place of the shipped model.
        settings: Others of `inference.json`, such as `sequence` ("spin-echo" or "gradient-echo"), `echo_time` in ms,
            `field_strength` in T, `overwrite`, `plane` and `device`.

    Example:
        first, second = sample_phase("t2.nii.gz", samples=2, seed=0)
    """
    settings |= {"magnitude": magnitude, "samples": samples, "seed": seed, "like": like, "output_dir": out}
    return _infer("phase", model, settings)


def simulate_kspace(
    magnitude: Source,
    samples: int = 4,
    *,
    seed: int = 0,
    out: Location | None = None,
    model: Location | None = None,
    **settings: Any,
) -> list[Any]:
    """Make multi-coil k-space: magnitude, times synthetic phase, times coil maps, Fourier transformed, plus noise.

    Args:
        magnitude: A path, a nibabel image or a `MetaTensor`; or a folder of scans.
        samples: How many acquisitions to make of each scan, each with its own phase, maps and noise.
        seed: With the scan and a sample's number, it decides the sample.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Of `kspace.json` and `inference.json`, such as `coils`, `snr`, `sequence`, `format`, `maps`,
            `maps_from`, `noise_covariance`, `readout_oversampling` and `partial_fourier`. `matrix` is `target_matrix`.

    Returns:
        The paths written; or without `out`, an `Acquisition` for each sample, with its `kspace`, `maps` and `image`.

    Example:
        kspace = simulate_kspace("t2.nii.gz", samples=1, coils=8)[0].kspace
    """
    settings |= {"magnitude": magnitude, "samples": samples, "seed": seed, "output_dir": out}
    return _infer("phase", model, _sized(settings), "kspace")


def kspace_dataset(
    magnitude: Source,
    *,
    seed: int = 0,
    transform: Callable[..., Any] | None = None,
    model: Location | None = None,
    **settings: Any,
) -> KspaceDataset:
    """A PyTorch data set of slices, which draws fresh phase, maps, noise and masks after each `set_epoch`.

    Args:
        magnitude: A folder of scans, or one scan. Of split folders it takes `train`, or the setting `split`.
        seed: With the epoch and the slice, it decides the draw, whatever the number of workers.
        transform: As for fastMRI's `SliceDataset`: it gets k-space, no mask, the target, attributes, a file name and
            the slice's number, and makes the item.
        model: A finished run, in place of the shipped model.
        settings: Those of `simulate_kspace`, and `masks`, `accelerations` and `centre_fractions`: lists to draw from.
    """
    settings |= {"magnitude": magnitude, "seed": seed, "device": "cpu"}
    if transform is not None and not callable(transform):
        raise MrsynthError(f"transform must be a function or a callable object, not {transform!r}.")
    if transform and (own := settings.keys() & {"masks", "accelerations", "centre_fractions"}):
        raise MrsynthError(f"A transform makes its own masks, as with fastMRI's mask_func. Leave {min(own)} out.")
    dataset = bundle_result("phase", model, ["kspace"], "kspace_dataset", **_sized(settings))
    dataset.transform = transform
    return dataset


def evaluate_contrast(
    data: Location, out: Location, *, model: Location | None = None, **settings: Any
) -> dict[str, list[dict[str, Any]]]:
    """Score synthetic contrasts against acquired ones, and write `report.html`, `scores.csv` and `means.csv`.

    Args:
        data: A data set. Its `test` split is used where it has one.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Of `evaluate.json` and `inference.json`, such as `sources`, `target`, `split`, and `predictions`:
            a folder of another tool's results to score instead.

    Returns:
        The rows of the two tables, under "scores" and "means".
    """
    if model is not None and settings.get("predictions") is not None:
        raise MrsynthError("Give either a model or predictions, but not both.")
    return _infer("contrast", model, settings | {"dataset_dir": data, "output_dir": out}, "evaluate")


def evaluate_phase(data: Location, out: Location, *, model: Location | None = None, **settings: Any) -> dict[str, Any]:
    """Compare a model's phase with measured phase, write `report.html` and `scores.csv`, and return the means.

    Args:
        data: A folder of measured phase. Its `test` split is used where it has one.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Of `evaluate.json`, such as `split`, `seed` and `fid_weights`.
    """
    return _infer("phase", model, settings | {"dataset_dir": data, "output_dir": out}, "evaluate")


def evaluate_kspace(
    measured: Location, out: Location, *, model: Location | None = None, **settings: Any
) -> dict[str, Any]:
    """Compare measured k-space with k-space made from its magnitude, and write `report.html` and `scores.csv`.

    Args:
        measured: A file of fully sampled k-space, or a folder of them.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Those of `simulate_kspace` and of `evaluate_kspace.json`. With `minutes` or `steps`, VarNets train on
            synthetic and on zero phase, and are tested on the measured coils. `train_on` names their magnitudes.

    Returns:
        The `ratios` of synthetic over measured, each scan's `scores`, and one row of `varnet` for each teacher.
    """
    settings |= {"dataset_dir": measured, "output_dir": out}
    return _infer("phase", model, _sized(settings), "kspace", "evaluate_kspace")


def train(kind: str, data: Location, out: Location, *, overlays: Sequence[Location] = (), **settings: Any) -> Path:
    """Train a model, and return its folder: a complete bundle that `model=` accepts.

    Args:
        kind: "contrast" or "phase".
        data: A folder of subjects.
        out: The run's folder.
        overlays: Config files to lay over `train.json`. The bundle's own go by name, such as "paper" or "ct".
        settings: Of `train.json`, such as `minutes`, `resume`, `matching`, `latent`, and `pretrained`: a run to
            start from, or "shipped".
    """
    require_choice("kind", kind, tuple(BUNDLES))
    root = shipped_bundle(kind)
    own = OVERLAYS[kind]
    extra = [str(overlay) if overlay in own else Path(overlay) for overlay in overlays]
    if missing := [path for path in extra if isinstance(path, Path) and not path.is_file()]:
        raise MrsynthError(f"The overlay {missing[0]} is not a file. Give a config, or {', '.join(own)}.")
    _run(kind, root, ["train", *extra], settings | {"dataset_dir": data, "output_dir": out})
    return Path(out)


def check(
    data: Location,
    *,
    datalist: Location | None = None,
    hounsfield: Sequence[str] = ("ct",),
    force: bool = False,
    register: bool = True,
    overwrite: bool = False,
) -> list[Finding]:
    """Read a data set as training would. Returns each subject with its `grids`, `notes` and `problems`.

    `datalist` is a CSV file to write with what was understood, which can be corrected and given back as the data.
    """
    with _without_collection():
        from .checking import check_data, write_datalist

    if datalist is not None and Path(datalist).suffix.lower() != ".csv":
        raise MrsynthError(f"The datalist is written as CSV, so end {datalist} in .csv.")
    if datalist is not None and Path(datalist).exists() and (not overwrite or Path(datalist).samefile(data)):
        raise MrsynthError(f"{datalist} exists. Choose another name, or pass --overwrite if it is not the data.")
    with unwrapped_errors():
        findings = check_data(Path(data), hounsfield, force, register)
        if datalist is not None:
            write_datalist(findings, Path(datalist))
        return findings


def pack(
    model: Location, out: Location, *, name: str | None = None, version: str | None = None, overwrite: bool = False
) -> Path:
    """Zip a run, or the shipped "contrast" or "phase", for MONAI's `download`. A checksum lies beside the result."""
    from . import packing

    with unwrapped_errors():
        return packing.pack(model_folder(model), Path(out), name, version, overwrite)


def export(
    model: Location,
    out: Location,
    *,
    formats: Sequence[str] = ("pt2", "onnx"),
    sequence: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the network of a run, or of the shipped "contrast" or "phase", as `model.pt2` and `model.onnx`.

    A phase network is fixed to one `sequence`, by default a gradient echo, at its usual echo time and field strength.
    """
    from . import exporting
    from .configs import read_config

    root = model_folder(model)
    metadata = read_config(root, "metadata.json")
    kind = "phase" if metadata.get("name") == BUNDLES["phase"] else "contrast"
    if sequence is not None and kind != "phase":
        raise MrsynthError("Only a phase model has a sequence. Leave it out.")
    network = bundle_result(kind, root, [], "network", device="cpu")
    if kind == "phase":
        network.default_condition = bundle_result(kind, root, [], "sampler", sequence=sequence).usual_condition()
    with unwrapped_errors():
        channels = metadata["network_data_format"]["inputs"]["image"]["num_channels"]
        return exporting.export(network, channels, Path(out), formats, overwrite)


def bundle_result(kind: str, model: Location | None, overlays: Sequence[str], run_id: str, **settings: Any) -> Any:
    """What `run_id` stands for in a model's inference config, under some of its own overlays."""
    root = shipped_bundle(kind) if model is None else Path(model)
    return _run(kind, root, ["inference", *overlays], settings, run_id)


def _sized(settings: dict[str, Any]) -> dict[str, Any]:
    """In a config, `matrix` is the size that the model learnt at. To a caller, it is that of the k-space."""
    return {"target_matrix" if key == "matrix" else key: value for key, value in settings.items()}


def _infer(kind: str, model: Location | None, settings: dict[str, Any], *overlays: str) -> Any:
    return bundle_result(kind, model, overlays, "run", **settings)[-1]


def _run(kind: str, root: Path, configs: Sequence[str | Path], settings: dict[str, Any], run_id: str = "run") -> Any:
    with _without_collection():
        from .workflows import run_config

    with unwrapped_errors():
        return run_config(BUNDLES[kind], root, configs, settings, run_id)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Importing MONAI makes a million objects, which the garbage collector would search again and again."""
    if "monai" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # they now count as old, and are searched seldom
        gc.enable()
