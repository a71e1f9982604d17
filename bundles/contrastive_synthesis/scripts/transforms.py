"""Inference as MONAI's dictionary transforms: preparing a job's scans, and restoring its results."""

from copy import copy
from pathlib import Path

from monai.transforms import Transform
from nibabel.spatialimages import SpatialImage

from mrsynth.errors import MrsynthError
from mrsynth.inference import Job, for_each_output
from mrsynth.label import requests
from mrsynth.progress import log
from mrsynth.volumes import delivered, read_grid, synthetic_image

from .inferer import network_input
from .planning import plan, subject_job
from .preparation import Preparation
from .tasks import Task, parse_names

__all__ = ["Prepared", "Restored", "plan"]  # stored configs name all three here


class Prepared(Transform):
    """Replaces the scans under `image`, or those of a `subject`, with the network's input."""

    def __init__(self, preparation: Preparation, task: Task | None = None) -> None:
        self.preparation, self.task = preparation, task or Task(preparation.contrasts)

    def __call__(self, data: Job) -> Job:
        if not requests.is_request(data):
            return self._prepared(data, data.get("image") or data["subject"].pick(data["sources"]))
        with requests.refusals():
            if not (names := parse_names(data.get("sources") or self.task.sources)):
                raise MrsynthError('Name the contrasts in the file in turn, as in {"sources": "t1ce,flair"}.')
            scans = dict(zip(names, requests.volumes_of(Path(data["image"]), len(names)), strict=True))
            job = subject_job(self.task, scans, data.get("target") or None)
            preparation = copy(self.preparation)
            preparation.force, preparation.register = data.get("force") is True, data.get("register") is not False
            return Prepared(preparation)._prepared(data | job, job["image"])

    def _prepared(self, data: Job, scans: Job) -> Job:
        examination = self.preparation.examine(scans)
        image, placement = self.preparation.prepare(examination, read_grid(next(iter(scans.values()))))
        for name, distance in examination.moved.items():
            log.info("Registered %s, which was %.1f mm off.", examination.scans[name].volume.grid.name, distance)
        if placement.brain_extracted:
            log.info("Removed the skull from %s, since the model never saw one.", placement.slicing.grid.name)
        steps = {"registered_mm": examination.moved, "brain_extracted": placement.brain_extracted}
        prepared = network_input(self.preparation, (image, placement), data.get("outputs", self.preparation.contrasts))
        return data | prepared | {"made": {"sources": list(examination.scans), **steps}}


class Restored(Transform):
    """Puts each wanted contrast of `pred` back on the first source's grid, and saves it if it has a path."""

    def __init__(self, preparation: Preparation, model: str, format: str = "nifti", blend: bool = False) -> None:
        self.preparation, self.model, self.format, self.blend = preparation, model, format, blend

    def __call__(self, data: Job) -> Job:
        return requests.answered(for_each_output(data, self._image, data["placement"].slicing.grid.shape))

    def _image(self, data: Job, name: str) -> SpatialImage:
        stack = data["pred"][self.preparation.contrasts.index(name)]
        volume = self.preparation.restore(name, stack, data["placement"])
        units = "HU" if name in self.preparation.hounsfield else "median of tissue"
        provenance = {"model": self.model, "contrast": name, "units": units, **data["made"]}
        provenance["blended"] = self.blend and self.preparation.is_thin(data["placement"])
        summary = f"{name}, model {self.model}" + ", brain extracted" * provenance["brain_extracted"]
        return delivered(synthetic_image(volume, summary, provenance), data["outputs"][name], self.format, volume.grid)
