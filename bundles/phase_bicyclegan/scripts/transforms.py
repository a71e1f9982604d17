"""Inference as MONAI's dictionary transforms: which samples to draw, their codes, and the finished phases."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from monai.transforms import Transform
from nibabel.spatialimages import SpatialImage
from torch import Tensor, nn

from mrsynth.errors import MrsynthError, require_number
from mrsynth.geometry import resize
from mrsynth.inference import Job, batches, protect
from mrsynth.names import magnitude_names, stem
from mrsynth.physics import wrap
from mrsynth.seeds import derive_seed
from mrsynth.subjects import acquired_volumes
from mrsynth.volumes import Source, synthetic_image, write_image

from .preparation import Scan
from .representations import Representation
from .sampling import joined, observed

SAMPLES_PER_JOB = 16
"""Bounds memory, however many samples are asked for."""
ENCODED = "encoded"


def plan(
    magnitude: Source | None,
    dataset_dir: str | None,
    samples: int | None,
    like: Source | None,
    output_dir: str | None,
    overwrite: bool,
) -> list[Job]:
    """The jobs for one magnitude, or for every magnitude in a folder. `like` adds the encoded sample."""
    samples = (4 if like is None else 0) if samples is None else samples
    require_number("samples", samples, int(like is None), 10_000, whole=True)
    if magnitude is not None and dataset_dir is not None:
        raise MrsynthError("Give either magnitude or dataset_dir, but not both.")
    folder = None if output_dir is None else Path(str(output_dir))
    is_path = isinstance(magnitude, str | PathLike)
    is_batch = magnitude is None or (is_path and Path(str(magnitude)).is_dir())
    if is_batch:
        if like is not None:
            raise MrsynthError("like belongs to one magnitude. Give that file instead of a folder.")
        scans: dict[Path, Any] = _magnitudes(dataset_dir if magnitude is None else str(magnitude))
    else:
        scans = {Path(stem(Path(str(magnitude))) if is_path else "image"): magnitude}
    keys = [*([] if like is None else [ENCODED]), *range(samples)]
    jobs = [
        {
            "name": str(name),
            "image": source,
            "like": like,
            "outputs": {key: folder and folder / f"{name}_phase-{key}.nii.gz" for key in keys[i : i + SAMPLES_PER_JOB]},
        }
        for name, source in scans.items()
        for i in range(0, len(keys), SAMPLES_PER_JOB)
    ]
    return protect(jobs, [*scans.values(), like], overwrite, skip_done=is_batch)


def _magnitudes(data: str | None) -> dict[Path, Path]:
    root, paths = acquired_volumes(data)
    scans: dict[Path, Path] = {}
    for path in paths:
        name = path.relative_to(root).with_name(stem(path))
        if not magnitude_names(name.name) and scans.setdefault(name, path) != path:
            raise MrsynthError(f"{scans[name]} and {path} would get the same outputs. Keep one.")
    if not scans:
        raise MrsynthError(f"No subjects found in {root}: it holds phase images, but no magnitude.")
    return scans


class Prepared(Transform):
    """Replaces the scan under `image` with the generator's input, and chooses each sample's z.

    A random z follows from the seed, the scan's content and the sample's number.
    """

    def __init__(
        self, encoder: nn.Module, representation: Representation, latent: int, matrix: int, plane: str | None, seed: int
    ) -> None:
        require_number("seed", seed, 0, 2**63, whole=True)
        self.encoder, self.representation = encoder, representation
        self.latent, self.matrix, self.plane, self.seed = latent, matrix, plane, seed

    def __call__(self, data: Job) -> Job:
        scan = Scan.read(data["image"], self.plane)
        like = scan.read_phase(data["like"]) if ENCODED in data["outputs"] else None
        fingerprint = scan.fingerprint()
        streams = {
            key: torch.Generator().manual_seed(derive_seed(self.seed, fingerprint, key)) for key in data["outputs"]
        }
        codes = [
            self._encoded(scan, *like) if like and key == ENCODED else torch.randn(self.latent, generator=stream)
            for key, stream in streams.items()
        ]
        image = scan.working_magnitude(self.matrix)
        prepared = {"scan": scan, "working": image, "like": like, "streams": streams, "seed": self.seed}
        return data | prepared | {"image": image[None], "inferer_arguments": {"codes": torch.stack(codes)}}

    def _encoded(self, scan: Scan, phase: Tensor, known: Tensor) -> Tensor:
        """One z for the volume: the mean of its slices' codes, each counted by its tissue."""
        magnitude, phase, weight = scan.example(phase, known, self.matrix).split(1, 1)
        tissue = weight.sum((1, 2, 3))
        if not tissue.any():
            raise MrsynthError(
                f"The phase given for {scan.slicing.grid.name} is constant in tissue. Give measured phase."
            )
        device = next(self.encoder.parameters()).device
        total = torch.zeros(self.latent)
        for rows in batches(tissue.nonzero()[:, 0], self.matrix**2, device):
            view = self.representation.view(phase[rows], magnitude[rows], weight[rows])
            total += tissue[rows] @ self.encoder(view.to(device))[0].cpu()
        return total / tissue.sum()


class Restored(Transform):
    """Turns each field of `pred` into phase on the magnitude's grid, and saves it if it has a path."""

    def __init__(
        self,
        representation: Representation,
        echo_time: float | None,
        usual_echo_time: float | None,
        trained_echo_times: Sequence[float],
        anatomy: str,
        model: str,
    ) -> None:
        self.is_field, self.scale = representation.is_field, 1.0
        if echo_time is not None:
            require_number("echo_time, in ms,", echo_time, 0.1, 500)
            if usual_echo_time is None or not self.is_field:
                raise MrsynthError("echo_time needs a model that draws a field, and that learnt from known echo times.")
            self.scale = echo_time / usual_echo_time
        self.provenance = {
            "model": model,
            "units": "radians",
            "echo_time_ms": echo_time,
            "trained_anatomy": anatomy,
            "trained_echo_times_ms": list(trained_echo_times),
        }

    def __call__(self, data: Job) -> Job:
        noise = data["scan"].noise()
        with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
            results = pool.map(lambda key, field: self._sample(data, key, field, noise), data["outputs"], data["pred"])
            return data | {"results": list(results)}

    def _sample(self, data: Job, key: int | str, drawn: Tensor, noise: float) -> SpatialImage:
        scan = data["scan"]
        if self.is_field:
            field = self.scale * joined(drawn, data["working"], scan.slicing.spacing[0])
            phase = observed(field, scan, noise, data["streams"][key], data["like"] if key == ENCODED else None)
        else:
            phase = wrap(torch.atan2(*(resize(part, scan.slicing.shape[1:]) for part in (drawn.sin(), drawn.cos()))))
        summary = f"phase {key}, model {self.provenance['model']}, seed {data['seed']}"
        image = synthetic_image(
            scan.slicing.unstack(phase), summary, self.provenance | {"seed": data["seed"], "sample": key}
        )
        return write_image(image, data["outputs"][key]) if data["outputs"][key] else image
