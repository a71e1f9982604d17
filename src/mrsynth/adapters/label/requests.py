"""What a MONAI Label request asks for, as a bundle's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...common.errors import MrsynthError
from ...common.settings import Location, validated
from ...inference.jobs import SAMPLES_PER_JOB
from ...io.names import VOLUME_SUFFIX, stem
from ...io.opening import open_image


@validated
def contrast_settings(
    image: Location, sources: dict[str, str] | list[str] | str = "", target: str | None = None, **options: Any
) -> dict[str, Any]:
    """`sources` names the volumes of the image in turn, or gives each contrast's own image in the server's store."""
    if not sources:
        raise MrsynthError('Name the contrasts in the file in turn, as in {"sources": "t1ce,flair"}.')
    if isinstance(sources, dict):
        inputs = {name: _stored_beside(image, other) for name, other in sources.items()}
    else:
        inputs = volumes_of(image, sources)
    return {"inputs": inputs, "target": target or None} | _picked(options, "uncertainty", "grid", "force", "register")


@validated
def phase_settings(
    image: Location,
    sample: Annotated[int, Field(ge=0, lt=10_000)] = 0,
    samples: Annotated[int, Field(ge=1, le=SAMPLES_PER_JOB)] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """One `sample` by its number, or the first so many `samples`, which share one pass of the network."""
    if sample and samples:
        raise MrsynthError("Give either sample, for one phase by its number, or samples, for the first so many.")
    chosen = _picked(options, "seed", "sequence", "echo_time", "field_strength", "force")
    return {"magnitude": image, "samples": samples or sample + 1, "stacked": bool(samples)} | chosen


def volumes_of(path: Path, names: str | list[str]) -> dict[str, Path]:
    """The scans of a file that holds them along its fourth axis."""
    names = names.split(",") if isinstance(names, str) else names
    if len(set(names)) < len(names):
        raise MrsynthError(f"{','.join(names)} names a contrast twice. Give each once.")
    if (found := int(np.prod(open_image(path).shape[3:]))) != len(names):
        raise MrsynthError(f"The file holds {found} scans along its fourth axis, and {len(names)} were expected.")
    return {name: path / str(index) if found > 1 else path for index, name in enumerate(names)}


def _stored_beside(image: Path, name: str) -> Path:
    """The store keeps its images in one folder, and an image's id is its name without the suffix."""
    found = [path for path in image.parent.iterdir() if VOLUME_SUFFIX.search(path.name) and stem(path) == name]
    if len(found) != 1:
        raise MrsynthError(f"The server's store has no image {name!r}. Upload it, and give one source's id as image.")
    return found[0]


def _picked(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """A viewer sends empty text for an option that was left alone."""
    return {name: options[name] for name in names if options.get(name, "") != ""}
