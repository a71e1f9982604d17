"""Inference as the three steps that MONAI Label takes from a config: preprocessing, inferer and postprocessing."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from ...common.errors import MrsynthError, user_errors
from ...inference.pipeline import Synthesis
from ...inference.settings import InferenceSettings
from ...io.names import VOLUME_SUFFIX
from ...io.volumes import SYNTHETIC, write_image

Request = dict[str, Any]

_current: ContextVar[tuple[Synthesis[Any, Any], Any, bool]] = ContextVar("current")
"""This thread's pipeline, its context, and whether to stack the reply. MONAI Label hands an inferer only the image."""


class WrittenFile(str):
    """The path of a result. MONAI Label passes it on as it would an array, and asks only for its shape and type."""

    shape, dtype = (1, 1, 1), "float32"


class Steps:
    """`pipeline` makes a pipeline from settings, and `translate` turns a request into changes of `settings`.

    The reply holds the job's last output, or all of them along a fourth axis if `translate` says `stacked`.
    A request is a dictionary with a path under `image`. The result's nibabel image is left under `synthetic`.
    """

    def __init__(
        self,
        pipeline: Callable[..., Synthesis[Any, Any]],
        settings: InferenceSettings,
        translate: Callable[..., dict[str, Any]],
    ) -> None:
        self.pipeline, self.settings, self.translate = pipeline, settings, translate

    @torch.no_grad()
    def prepare(self, request: Request) -> Request:
        with _refusals(request):
            changes = self.translate(**request)
            is_stacked = changes.pop("stacked", False)
            pipeline = self.pipeline(settings=self.settings.changed(**changes, output_dir=None))
            job = pipeline.plan()[-1]
            if not is_stacked:
                job.outputs = dict([job.outputs.popitem()])
            image, context = pipeline.prepare(job)
        _current.set((pipeline, context, is_stacked))
        return request | {"image": image}

    @torch.no_grad()
    def predict(self, inputs: Tensor, network: object = None) -> Tensor:
        """The pipeline has its own `network`. That of MONAI Label may have been loaded from weights that do not fit."""
        pipeline, context, _ = _current.get()
        return pipeline.predict(inputs[0].cpu(), context)[None]

    def restore(self, request: Request) -> Request:
        pipeline, context, is_stacked = _current.get()
        with _refusals(request):
            images = pipeline.restore(request["pred"], context)
            image = _stacked(images) if is_stacked else images[0]
            request = request | {"synthetic": image, "result": _record(image)}
            if "image_path" not in request:
                return request
            # MONAI Label's own writer would drop the header's record, and viewers ask it for uint8.
            return request | {"image": None, "pred": _written(image, request), "result_write_to_file": False}


def _record(image: nib.Nifti1Image) -> dict[str, Any]:
    return json.loads(image.header.extensions[0].content)


def _stacked(images: list[nib.Nifti1Image]) -> nib.Nifti1Image:
    """The images along a fourth axis, with all of their records."""
    voxels = np.stack([np.asarray(image.dataobj).T for image in images]).T
    stack, record = nib.Nifti1Image(voxels, images[0].affine, images[0].header), [*map(_record, images)]
    stack.header["descrip"] = f"{SYNTHETIC} samples along the fourth axis".encode()
    content = json.dumps({"synthetic": True, "samples": record}).encode()
    stack.header.extensions[:] = [nib.nifti1.Nifti1Extension("comment", content)]
    return stack


def _written(image: nib.Nifti1Image, request: Request) -> WrittenFile:
    """Write the format that the client asks for, or else that of its upload. The server deletes the file later."""
    asked = VOLUME_SUFFIX.search(request.get("result_extension") or request["image_path"])
    offered = (".nii", ".nrrd", ".mha") if image.ndim == 3 else (".nii",)
    suffix = asked[0].lower() if asked and asked[0].lower() in offered else ".nii.gz"
    descriptor, name = tempfile.mkstemp(suffix)
    os.close(descriptor)
    write_image(image, Path(name))
    return WrittenFile(name)


@contextmanager
def _refusals(request: Request) -> Iterator[None]:
    """Send the user's errors to the server's client, which would otherwise see only that the server failed."""
    try:
        with user_errors():
            yield
    except MrsynthError as error:
        if "image_path" not in request:
            raise
        from fastapi import HTTPException

        raise HTTPException(400, str(error)) from error
