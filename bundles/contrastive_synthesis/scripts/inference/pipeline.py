"""Contrast synthesis, from a job's scans to its files."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage
from torch import Tensor

from mrsynth.cohorts.subjects import find_subjects
from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import log
from mrsynth.imaging.intensity import AIR
from mrsynth.inference.outputs import add_stamps, image_record, left_to_do
from mrsynth.inference.pipeline import EVERY_JOB, Synthesis
from mrsynth.io.volumes import Grid, saved_result, synthetic_image

from ..grids import check_grid, output_grid, reference_first
from ..model import ContrastModel
from ..preparation import Placement
from ..settings import ContrastSettings
from .completion import Lists, acquired_image, mask_image
from .planning import MASK, SD, ContrastJob, folder_jobs, sd_beside, subject_job, with_sd
from .prediction import predict
from .review import Review, shown_slices

QUANTITY = "standard deviation"


@dataclass(frozen=True)
class Context:
    """`grids` are those of the sources after registration, and `steps` says what was done to them."""

    job: ContrastJob
    placement: Placement
    grids: dict[str, Grid]
    steps: dict[str, Any]
    pictures: dict[str, np.ndarray]


class ContrastPipeline(Synthesis[ContrastJob, Context]):
    def __init__(self, model: ContrastModel, settings: ContrastSettings) -> None:
        if settings.uncertainty and not model.knows_uncertainty:
            raise MrsynthError(
                "This model is from before release 0.4, and has not learnt its uncertainty. "
                "Train it on with mrsynth train contrast --from, or leave out --uncertainty."
            )
        check_grid(settings.grid, model.task.contrasts)
        self.model, self.settings = model, settings
        self.network, self.preparation = model.network(settings.device), model.preparation(settings)
        self.review: Review | None = None
        self.lists: Lists | None = None

    def plan(self, share: slice = EVERY_JOB) -> list[ContrastJob]:
        settings = self.settings
        if settings.inputs:
            jobs, inputs = [subject_job(self.model.task, settings)], list(settings.inputs.values())
        else:
            subjects = find_subjects(settings.dataset_dir)
            jobs = folder_jobs(self.model.task, subjects, settings)
            inputs = [path for subject in subjects for path in (*subject.files, *subject.labels.values())]
            if settings.output_dir:
                self.review = Review(settings.output_dir, settings.overwrite)
                self.lists = Lists(settings.output_dir, settings.overwrite, jobs) if settings.complete else None
            jobs = jobs[share]
            add_stamps(jobs, self.model.id, self.model.learnt, settings)
        jobs = list(map(with_sd, jobs)) if settings.uncertainty else jobs
        return left_to_do(jobs, [*inputs, settings.grid], settings.overwrite)

    def prepare(self, job: ContrastJob) -> tuple[Tensor, Context]:
        subject, wanted_grid = job.subject, self.settings.grid
        scans = reference_first(job.source_scans(), wanted_grid, is_folder=subject is not None)
        examination = self.preparation.examine(scans, subject)
        grid = output_grid(examination, next(iter(scans.values())), wanted_grid, subject.scans if subject else {})
        image, placement = self.preparation.prepare(examination, grid)
        for name, distance in examination.moved.items():
            log.info("Registered %s, which was %.1f mm off.", examination.scans[name].volume.grid.name, distance)
        if placement.brain_extracted:
            log.info("Removed the skull from %s, since the model never saw one.", grid.name)
        steps = {"registered_mm": examination.moved, "brain_extracted": placement.brain_extracted}
        if len(scans) > 1 and not self.settings.register:
            steps["headers_trusted"] = True
        if self.model.record.stripped and not examination.shows_brain:
            log.warning("No brain shows in %s, and the model knows only brains.", grid.name)
            steps["shows_no_brain"] = True
        grids = {name: scan.volume.grid for name, scan in examination.scans.items()}
        pictures = {name: shown_slices(image[self.preparation.contrasts.index(name)]) for name in grids}
        return image, Context(job, placement, grids, steps, pictures)

    def predict(self, image: Tensor, context: Context) -> Tensor:
        wanted = [self.preparation.contrasts.index(name) for name in context.job.targets]
        return predict(self.network, image, wanted, self._blends(context), self.settings.precision)

    def restore(self, predicted: Tensor, context: Context) -> list[SpatialImage]:
        """An image has its standard deviation as its `extra["sd"]`."""
        job, shape = context.job, context.placement.slicing.grid.shape
        made = job.make_outputs(lambda key: self._output(key, predicted, context), shape)
        images = dict(zip(job.outputs, made, strict=True))
        for name in [name for name in images if name + SD in images]:
            images[name].extra["sd"] = images.pop(name + SD)
        return list(images.values())

    def conclude(self, results: list[Any], failures: Mapping[str, str]) -> list[Any]:
        if self.review:
            self.review.write(failures)
        if self.lists:
            self.lists.write(failures)
        return results

    def _blends(self, context: Context) -> bool:
        return self.settings.blend and self.preparation.is_thin(context.placement)

    def _output(self, key: str, predicted: Tensor, context: Context) -> SpatialImage:
        job, path = context.job, context.job.outputs[key]
        if key == MASK:
            return mask_image(job, context.placement)
        if path and not key.endswith(SD) and key + SD not in job.outputs:
            _remove_stale_sd(path)
        if path and key in context.grids:
            if self.review:
                self.review.forget(path)
            return acquired_image(job, key, context.grids[key], context.placement, key in self.preparation.hounsfield)
        return self._synthetic(key, predicted, context)

    def _synthetic(self, key: str, predicted: Tensor, context: Context) -> SpatialImage:
        job, placement, name = context.job, context.placement, key.removesuffix(SD)
        stack, sd = self.preparation.channels(name, predicted)
        is_ct, is_sd, path = name in self.preparation.hounsfield, key != name, job.outputs[key]
        record: dict[str, Any] = {**job.stamped(), "model": self.model.id, "contrast": name}
        record |= {"sources": list(context.grids), **context.steps, "units": "HU" if is_ct else "median of tissue"}
        record["blended"] = self._blends(context)
        record["expected_error"] = None if sd is None else round(expected_error(sd) * (-AIR if is_ct else 1), 4)
        if is_sd and sd is not None:
            volume = self.preparation.restore_sd(name, sd, placement)
            record["quantity"] = QUANTITY
        else:
            volume = self.preparation.restore(name, stack, placement)
        summary = f"{'SD of ' * is_sd}{name}, model {self.model.id}" + ", brain extracted" * placement.brain_extracted
        first_grid = next(iter(context.grids.values()))
        image = saved_result(synthetic_image(volume, summary, record), path, self.settings.format, first_grid)
        if self.review and path and not is_sd:
            self.review.add(job.name, path, record, context.pictures, stack, sd)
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
