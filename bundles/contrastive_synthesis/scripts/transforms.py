"""Inference as MONAI's dictionary transforms: preparing a job's scans, and restoring its results."""

import shutil
from contextlib import nullcontext, suppress
from copy import copy
from pathlib import Path

import numpy as np
from monai.transforms import Transform
from nibabel.spatialimages import SpatialImage
from torch import Tensor

from mrsynth.errors import MrsynthError
from mrsynth.inference import Job, for_each_output
from mrsynth.intensity import AIR
from mrsynth.label import requests
from mrsynth.names import OTHER_NAMES, contrast_name
from mrsynth.outputs import image_record, stamp_of
from mrsynth.progress import log
from mrsynth.volumes import delivered, synthetic_image

from .completion import MASK, acquired_image, mask_image
from .grids import MILLIMETRE, output_grid, reference_first
from .inferer import network_input
from .planning import SD, check_uncertainty, plan, sd_beside, subject_job
from .preparation import Preparation
from .review import Review, shown_slices
from .tasks import Task, parse_names

__all__ = ["Prepared", "Restored", "plan"]  # stored configs name all three here
QUANTITY = "standard deviation"


class Prepared(Transform):
    """Replaces the scans under `image`, or those of a `subject`, with the network's input."""

    def __init__(self, preparation: Preparation, task: Task | None = None, grid: str | None = None) -> None:
        self.preparation, self.task = preparation, task or Task(preparation.contrasts)
        self.grid = None if grid is None else str(grid)
        if (
            self.grid not in (None, MILLIMETRE)
            and contrast_name(grid) not in (*OTHER_NAMES, *self.task.contrasts)
            and not Path(str(grid)).exists()
        ):
            raise MrsynthError(f"grid is {self.grid!r}. Give {MILLIMETRE}, a file, or one of the contrasts.")

    def __call__(self, data: Job) -> Job:
        if not requests.is_request(data):
            return self._prepared(data, data.get("image") or data["subject"].pick(data["sources"]))
        with requests.refusals():
            if not (names := parse_names(data.get("sources") or self.task.sources)):
                raise MrsynthError('Name the contrasts in the file in turn, as in {"sources": "t1ce,flair"}.')
            scans = dict(zip(names, requests.volumes_of(Path(data["image"]), len(names)), strict=True))
            job = subject_job(self.task, scans, data.get("target") or None)
            if data.get("uncertainty") is True:  # a reply holds one image
                job["outputs"] = {job["name"] + SD: None}
            preparation = copy(self.preparation)
            preparation.force, preparation.register = data.get("force") is True, data.get("register") is not False
            return Prepared(preparation)._prepared(data | job, job["image"])

    def _prepared(self, data: Job, scans: Job) -> Job:
        subject = data.get("subject")
        scans = reference_first(scans, self.grid, is_folder=subject is not None)
        examination = self.preparation.examine(scans, subject)
        grid = output_grid(examination, next(iter(scans.values())), self.grid, subject.scans if subject else {})
        image, placement = self.preparation.prepare(examination, grid)
        for name, distance in examination.moved.items():
            log.info("Registered %s, which was %.1f mm off.", examination.scans[name].volume.grid.name, distance)
        if placement.brain_extracted:
            log.info("Removed the skull from %s, since the model never saw one.", placement.slicing.grid.name)
        steps = {"registered_mm": examination.moved, "brain_extracted": placement.brain_extracted}
        if len(scans) > 1 and not self.preparation.register:
            steps["headers_trusted"] = True
        if self.preparation.expects_brain and not any(scan.look.contrasts for scan in examination.scans.values()):
            log.warning("No brain shows in %s, and the model knows only brains.", placement.slicing.grid.name)
            steps["shows_no_brain"] = True
        names = (key.removesuffix(SD) for key in data.get("outputs", self.preparation.contrasts))
        wanted = dict.fromkeys(name for name in names if name not in (*(scans if subject else ()), MASK))
        shown = {name: shown_slices(image[self.preparation.contrasts.index(name)]) for name in examination.scans}
        prepared = network_input(self.preparation, (image, placement), wanted)
        grids = {name: scan.volume.grid for name, scan in examination.scans.items()}
        return data | prepared | {"made": {"sources": list(grids), **steps}, "shown": shown, "grids": grids}


class Restored(Transform):
    """Puts each wanted contrast of `pred` back on the first source's grid, and saves it if it has a path."""

    def __init__(
        self,
        preparation: Preparation,
        model: str,
        format: str = "nifti",
        blend: bool = False,
        review: Review | None = None,
    ) -> None:
        self.preparation, self.model, self.format, self.blend, self.review = preparation, model, format, blend, review

    def __call__(self, data: Job) -> Job:
        if any(key.endswith(SD) for key in data["outputs"]):
            with requests.refusals() if requests.is_request(data) else nullcontext():
                check_uncertainty(len(data["pred"]) > len(self.preparation.contrasts))
        data = for_each_output(data, self._image, data["placement"].slicing.grid.shape)
        images = dict(zip(data["outputs"], data["results"], strict=True))
        for name in [name for name in images if name + SD in images]:
            images[name].extra["sd"] = images.pop(name + SD)
        return requests.answered(data | {"results": list(images.values())})

    def _image(self, data: Job, key: str) -> SpatialImage:
        if key == MASK:
            return mask_image(data)
        if (path := data["outputs"][key]) and not key.endswith(SD) and key + SD not in data["outputs"]:
            _remove_stale_sd(path)
        if key in data["grids"]:
            if self.review:
                self.review.forget(path)
            return acquired_image(data, key, key in self.preparation.hounsfield)
        name, placement = key.removesuffix(SD), data["placement"]
        stack, sd = self.preparation.channels(name, data["pred"])
        is_ct, is_sd = name in self.preparation.hounsfield, key != name
        record = {**stamp_of(data), "model": self.model, "contrast": name, **data["made"]}
        record["units"] = "HU" if is_ct else "median of tissue"
        record["blended"] = self.blend and self.preparation.is_thin(placement)
        record["expected_error"] = None if sd is None else round(expected_error(sd) * (-AIR if is_ct else 1), 4)
        if is_sd and sd is not None:
            volume = self.preparation.restore_sd(name, sd, placement)
            record["quantity"] = QUANTITY
        else:
            volume = self.preparation.restore(name, stack, placement)
        summary = f"{'SD of ' * is_sd}{name}, model {self.model}" + ", brain extracted" * record["brain_extracted"]
        image = delivered(
            synthetic_image(volume, summary, record), path, self.format, next(iter(data["grids"].values()))
        )
        if self.review and path and not is_sd:
            self.review.add(data["name"], path, record, data["shown"], stack, sd)
        return image


def _remove_stale_sd(output: Path) -> None:
    """An output that is being replaced must not keep the standard deviation of the one before."""
    sd = sd_beside(output)
    with suppress(MrsynthError, ValueError):  # What cannot be read as an output is not ours to remove.
        if output.exists() and sd.exists() and QUANTITY in image_record(sd):
            log.info("Removing %s, which belongs to the output that is replaced.", sd)
            shutil.rmtree(sd) if sd.is_dir() else sd.unlink()


def expected_error(sd: Tensor) -> float:
    """The root mean square of a standard deviation that is zero outside the head."""
    squares = sum(float(np.square(image).sum()) for image in sd.numpy())
    return (squares / max(int(np.count_nonzero(sd.numpy())), 1)) ** 0.5
