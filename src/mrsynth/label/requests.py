"""Inference under MONAI Label, which hands the transforms a request in place of a job, and writes the result itself."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import MrsynthError
from ..formats.opening import open_image
from ..inference import Job


def is_request(data: Job) -> bool:
    return "image_path" in data


def volumes_of(path: Path, count: int) -> list[Path]:
    """A request carries one file, with its scans along the fourth axis."""
    if (found := int(np.prod(open_image(path).shape[3:]))) != count:
        raise MrsynthError(f"The file holds {found} scans along its fourth axis, and {count} were expected.")
    return [path / str(index) for index in range(count)] if count > 1 else [path]


@contextmanager
def refusals() -> Iterator[None]:
    """Send the user's errors to the client, which would otherwise see only that the server failed."""
    try:
        yield
    except MrsynthError as error:
        from fastapi import HTTPException

        raise HTTPException(400, str(error)) from error


def answered(data: Job) -> Job:
    """A finished request as MONAI Label's writer reads it. Viewers ask for uint8, which would destroy the image."""
    if not is_request(data):
        return data
    (image,) = data["results"]
    return data | {
        "image": None,
        "image_meta_dict": {"original_affine": image.affine},
        "pred": np.atleast_3d(np.asarray(image.dataobj))[None],
        "result_dtype": "float32",
        "result": json.loads(image.header.extensions[0].content),
    }
