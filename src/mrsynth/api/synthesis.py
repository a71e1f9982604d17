"""The verbs that make images and k-space."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

from ..common.errors import MrsynthError, user_errors
from .shipped import Location, quick_imports

if TYPE_CHECKING:
    from nibabel import Nifti1Image

    from phase_bicyclegan.scripts.inference.dataset import KspaceDataset

    from ..io.volumes import Source

EVERY_SCAN = slice(None)


@overload
def synthesize_contrast(inputs: Mapping[str, Source], target: str | None = None, **options: Any) -> Nifti1Image: ...
@overload
def synthesize_contrast(inputs: Location, target: str | None = None, **options: Any) -> list[Nifti1Image]: ...
def synthesize_contrast(
    inputs: Mapping[str, Source] | Location,
    target: str | None = None,
    *,
    out: Location | None = None,
    model: Location | None = None,
    share: slice = EVERY_SCAN,
    **settings: Any,
) -> Nifti1Image | list[Nifti1Image]:
    """Make a missing contrast, on the grid of the first input, or for a data set on each subject's finest.

    Args:
        inputs: One subject's scans by contrast, as paths, nibabel images or `MetaTensor`s; or a data set.
        target: The contrast to make. For a folder, the default is every contrast that a subject lacks.
        out: The file to write, or for a folder of subjects the folder. Without it, nothing is written.
        model: A finished run, in place of the shipped model.
        share: This process's part of a folder's scans, such as `slice(rank, None, ranks)`.
        settings: Others of `inference.json`, such as `sources`, `uncertainty`, `grid`, `complete` and `device`.

    Returns:
        The image; or for a folder, the images that were made. With `uncertainty=True`, each one's `extra["sd"]` is
        the image of its standard deviation.

    Example:
        t2 = synthesize_contrast({"t1ce": "t1ce.nii.gz", "flair": "flair.nii.gz"}, "t2")
    """
    with quick_imports():
        from contrastive_synthesis.scripts.inference.pipeline import ContrastPipeline
        from contrastive_synthesis.scripts.model import ContrastModel
        from contrastive_synthesis.scripts.settings import ContrastSettings

    if not isinstance(inputs, Mapping):
        settings |= {"dataset_dir": inputs, "output_dir": out}
    elif inputs:
        settings |= {"inputs": inputs, "output_file": out, "output_dir": None}
    else:
        raise MrsynthError("No input was given. Give at least one scan with its contrast.")
    saved = ContrastModel(model)
    images = ContrastPipeline(saved, saved.settings(ContrastSettings, settings | {"target": target})).run(share)
    return images[0] if isinstance(inputs, Mapping) else images


def sample_phase(
    magnitude: Source,
    samples: int | None = None,
    *,
    like: Source | None = None,
    out: Location | None = None,
    model: Location | None = None,
    share: slice = EVERY_SCAN,
    **settings: Any,
) -> list[Nifti1Image]:
    """Draw plausible phases, in radians and on the magnitude's grid.

    Args:
        magnitude: A path, a nibabel image or a `MetaTensor`; or a folder of scans.
        samples: How many random phases to draw of each scan. The default is four, or none with `like`.
        like: Measured phase of the same scan. The first result is then its encoded sample.
        out: The folder to write to. Without it, nothing is written.
        model: A finished run, in place of the shipped model.
        share: This process's part of a folder's scans, such as `slice(rank, None, ranks)`.
        settings: Others of `inference.json`, such as `seed`, `sequence` ("spin-echo" or "gradient-echo"),
            `echo_time` in ms, `field_strength` in T, `overwrite`, `plane` and `device`.

    Example:
        first, second = sample_phase("t2.nii.gz", samples=2, seed=0)
    """
    with quick_imports():
        from phase_bicyclegan.scripts.inference.pipeline import PhasePipeline
        from phase_bicyclegan.scripts.model import PhaseModel
        from phase_bicyclegan.scripts.settings import PhaseSettings

    settings |= {"magnitude": magnitude, "samples": samples, "like": like, "output_dir": out}
    saved = PhaseModel(model)
    return PhasePipeline(saved, saved.settings(PhaseSettings, settings)).run(share)


def simulate_kspace(
    magnitude: Source,
    samples: int | None = None,
    *,
    out: Location | None = None,
    model: Location | None = None,
    share: slice = EVERY_SCAN,
    **settings: Any,
) -> list[Any]:
    """Make multi-coil k-space: magnitude, times synthetic phase, times coil maps, Fourier transformed, plus noise.

    Args:
        magnitude: A path, a nibabel image or a `MetaTensor`; or a folder of scans.
        samples: Acquisitions of each scan, each with its own phase, maps and noise. Four by default.
        out: The folder to write to.
        model: A finished run, in place of the shipped model.
        share: This process's part of a folder's scans, such as `slice(rank, None, ranks)`.
        settings: Of `kspace.json` and `inference.json`, such as `seed`, `coils`, `snr`, `sequence`, `format`,
            `maps`, `maps_from`, `noise_covariance` and `partial_fourier`. `matrix` is `target_matrix`.

    Returns:
        The paths written; or without `out`, an `Acquisition` for each sample, with its `kspace`, `maps` and `image`.

    Example:
        kspace = simulate_kspace("t2.nii.gz", samples=1, coils=8)[0].kspace
    """
    with quick_imports():
        from phase_bicyclegan.scripts.inference.kspace import KspacePipeline
        from phase_bicyclegan.scripts.model import PhaseModel
        from phase_bicyclegan.scripts.settings import KspaceSettings

    settings = with_target_matrix(settings) | {"magnitude": magnitude, "samples": samples, "output_dir": out}
    saved = PhaseModel(model)
    with user_errors():
        return KspacePipeline(saved, saved.settings(KspaceSettings, settings)).run(share)


def kspace_dataset(
    magnitude: Source, *, transform: Callable[..., Any] | None = None, model: Location | None = None, **settings: Any
) -> KspaceDataset:
    """A PyTorch data set of slices, which draws fresh phase, maps, noise and masks after each `set_epoch`.

    Args:
        magnitude: A folder of scans, or one scan. Of split folders it takes `train`, or the setting `split`.
        transform: As for fastMRI's `SliceDataset`: it gets k-space, no mask, the target, attributes, a file name and
            the slice's number, and makes the item.
        model: A finished run, in place of the shipped model.
        settings: Those of `simulate_kspace`, and `masks`, `accelerations` and `centre_fractions`: lists to draw from.
    """
    with quick_imports():
        from phase_bicyclegan.scripts.inference.dataset import KspaceDataset
        from phase_bicyclegan.scripts.model import PhaseModel
        from phase_bicyclegan.scripts.settings import KspaceSettings

    if transform is not None and not callable(transform):
        raise MrsynthError(f"transform must be a function or a callable object, not {transform!r}.")
    if transform and (own := settings.keys() & {"masks", "accelerations", "centre_fractions"}):
        raise MrsynthError(f"A transform makes its own masks, as with fastMRI's mask_func. Leave {min(own)} out.")
    settings = with_target_matrix(settings) | {"magnitude": magnitude}
    saved = PhaseModel(model)
    with user_errors():
        return KspaceDataset(saved, saved.settings(KspaceSettings, settings), transform=transform)


def with_target_matrix(settings: dict[str, Any]) -> dict[str, Any]:
    """In a config, `matrix` is the size that the model learnt at. To a caller, it is that of the k-space."""
    return {"target_matrix" if key == "matrix" else key: value for key, value in settings.items()}
