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
import torch
from torch import Tensor

from ...common.errors import MrsynthError, user_errors
from ...inference.pipeline import Synthesis
from ...inference.settings import InferenceSettings
from ...io.names import VOLUME_SUFFIX
from ...io.volumes import write_image

Request = dict[str, Any]

_current: ContextVar[tuple[Synthesis[Any, Any], Any]] = ContextVar("current")
"""The pipeline and the context of this thread's request. MONAI Label hands an inferer nothing but the image."""


class WrittenFile(str):
    """The path of a result. MONAI Label passes it on as it would an array, and asks only for its shape and type."""

    shape, dtype = (1, 1, 1), "float32"


class Steps:
    """`pipeline` makes a pipeline from settings, and `translate` turns a request into changes of `settings`.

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
            pipeline = self.pipeline(settings=self.settings.changed(**self.translate(**request), output_dir=None))
            job = pipeline.plan()[-1]
            # A reply holds one image, and the last output is the one that was asked for.
            job.outputs = dict([job.outputs.popitem()])
            image, context = pipeline.prepare(job)
        _current.set((pipeline, context))
        return request | {"image": image}

    @torch.no_grad()
    def predict(self, inputs: Tensor, network: object = None) -> Tensor:
        """The pipeline has its own `network`. That of MONAI Label may have been loaded from weights that do not fit."""
        pipeline, context = _current.get()
        return pipeline.predict(inputs[0].cpu(), context)[None]

    def restore(self, request: Request) -> Request:
        pipeline, context = _current.get()
        with _refusals(request):
            (image,) = pipeline.restore(request["pred"], context)
            request = request | {"synthetic": image, "result": json.loads(image.header.extensions[0].content)}
            if "image_path" not in request:
                return request
            # MONAI Label's own writer would drop the header's record, and viewers ask it for uint8.
            return request | {"image": None, "pred": _written(image, request), "result_write_to_file": False}


def _written(image: nib.Nifti1Image, request: Request) -> WrittenFile:
    """Write the format that the client asks for, or else that of its upload. The server deletes the file later."""
    asked = VOLUME_SUFFIX.search(request.get("result_extension") or request["image_path"])
    suffix = asked[0].lower() if asked and asked[0].lower() in (".nii", ".nrrd", ".mha") else ".nii.gz"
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
