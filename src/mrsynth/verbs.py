"""The Python interface. Each verb runs a bundle's config, so all interfaces give the same voxels.

MONAI takes seconds to import, so it is imported on the first call.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from .errors import MrsynthError, require_choice, unwrapped_errors

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from phase_bicyclegan.scripts.dataset import KspaceDataset

    from .volumes import Source

Location = str | PathLike[str]
BUNDLES = {"contrast": "contrastive_synthesis", "phase": "phase_bicyclegan"}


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
    """Make a missing contrast, on the grid of the first input.

    Args:
        inputs: One subject's scans by contrast, as paths, nibabel images or `MetaTensor`s; or a folder of subjects.
        target: The contrast to make. For a folder, the default is every contrast that a subject lacks.
        out: The file to write, or for a folder of subjects the folder. Without it, nothing is written.
        sources: For a folder, the contrasts to start from. The default is all that a subject has.
        model: A finished run, in place of the shipped model.
        settings: Others of `inference.json`, such as `overwrite`, `plane`, `device` and `precision`.

    Returns:
        The image; or for a folder, the images that were made.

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
        settings: Others of `inference.json`, such as `echo_time` in ms, `overwrite`, `plane` and `device`.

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
        settings: Of `kspace.json` and `inference.json`, such as `coils`, `snr`, `format`, `maps`, `maps_from` and
            `phase_encode`.

    Returns:
        The paths written; or without `out`, an `Acquisition` for each sample, with its `kspace`, `maps` and `image`.

    Example:
        kspace = simulate_kspace("t2.nii.gz", samples=1, coils=8)[0].kspace
    """
    settings |= {"magnitude": magnitude, "samples": samples, "seed": seed, "output_dir": out}
    return _infer("phase", model, settings, "kspace")


def kspace_dataset(
    magnitude: Source, *, seed: int = 0, model: Location | None = None, **settings: Any
) -> KspaceDataset:
    """A PyTorch data set of slices, which draws fresh phase, maps, noise and masks after each `set_epoch`.

    Args:
        magnitude: A folder of scans, or one scan. Of split folders it takes `train`, or the setting `split`.
        seed: With the epoch and the slice, it decides the draw, whatever the number of workers.
        model: A finished run, in place of the shipped model.
        settings: Those of `simulate_kspace`, and `masks` and `accelerations`: lists to draw from.
    """
    settings |= {"magnitude": magnitude, "seed": seed, "device": "cpu"}
    return bundle_result("phase", model, ["kspace"], "kspace_dataset", **settings)


def evaluate_phase(data: Location, out: Location, *, model: Location | None = None, **settings: Any) -> dict[str, Any]:
    """Compare a model's phase with measured phase, write `report.html` and `scores.csv`, and return the means.

    Args:
        data: A folder of measured phase. Its `test` split is used where it has one.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        settings: Of `evaluate.json`, such as `split`, `seed` and `fid_weights`.
    """
    return _infer("phase", model, settings | {"dataset_dir": data, "output_dir": out}, "evaluate")


def train(kind: str, data: Location, out: Location, *, overlays: Sequence[Location] = (), **settings: Any) -> Path:
    """Train a model, and return its folder: a complete bundle that `model=` accepts.

    Args:
        kind: "contrast" or "phase".
        data: A folder of subjects.
        out: The run's folder.
        overlays: Config files to lay over `train.json`. "paper" names the bundle's own `paper.json`.
        settings: Of `train.json`, such as `minutes`, `resume`, `matching` and `latent`.
    """
    require_choice("kind", kind, tuple(BUNDLES))
    root = shipped_bundle(kind)
    extra = [root / "configs/paper.json" if overlay == "paper" else Path(overlay) for overlay in overlays]
    if missing := [path for path in extra if not path.is_file()]:
        raise MrsynthError(f"The overlay {missing[0]} is not a file. Give a config, or paper.")
    _run(kind, root, [root / "configs/train.json", *extra], settings | {"dataset_dir": data, "output_dir": out})
    return Path(out)


def shipped_bundle(kind: str) -> Path:
    """The folder of the installed bundle for "contrast" or "phase"."""
    return Path(str(files(BUNDLES[kind])))


def bundle_result(kind: str, model: Location | None, overlays: Sequence[str], run_id: str, **settings: Any) -> Any:
    """What `run_id` stands for in a model's inference config, under some of its own overlays."""
    root = shipped_bundle(kind) if model is None else Path(model)
    return _run(kind, root, [root / "configs" / f"{name}.json" for name in ("inference", *overlays)], settings, run_id)


def _infer(kind: str, model: Location | None, settings: dict[str, Any], *overlays: str) -> Any:
    return bundle_result(kind, model, overlays, "run", **settings)[-1]


def _run(kind: str, root: Path, config_files: list[Path], settings: dict[str, Any], run_id: str = "run") -> Any:
    from .configs import run_config

    with unwrapped_errors():
        return run_config(BUNDLES[kind], root, config_files, settings, run_id)
