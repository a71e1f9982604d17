"""What a training makes of its settings, its data and the model that it starts from."""

from dataclasses import replace
from typing import Any

from mrsynth.cohorts.subjects import find_subjects, in_split
from mrsynth.common.errors import MrsynthError
from mrsynth.training.cache import cache_folder
from mrsynth.training.plan import Plan

from ..bundle import BUNDLE
from ..model import ContrastModel
from ..networks import SynthesisNetwork
from ..preparation import Preparation
from ..settings import ContrastTrainingSettings
from ..tasks import Task
from .patches import Patches, usual_pixel

LEARNING_RATE, TUNING_RATE = 1e-3, 1e-4
"""The first learns a contrast, and the second adapts one that the model knows."""
ENOUGH_SUBJECTS = 10
"""With fewer, the tuning rate falls with the square of their number, or they would pull a model from other scans."""
THICK_SLICE_MARGIN = 2
"""Training patches have so many further slices on each side, from which augmentation makes thick ones."""


class ContrastPlan(Plan[ContrastTrainingSettings]):
    def __init__(self, settings: ContrastTrainingSettings, network_def: SynthesisNetwork) -> None:
        super().__init__(BUNDLE, settings, {"network_def": network_def})
        origin = ContrastModel(self.origin.root, [network_def]) if self.origin else None
        if "network_def#contrasts" in self.earlier_checkpoint.get("facts", {}):
            settings = self._follow_earlier_checkpoint()
        self.subjects = find_subjects(settings.dataset_dir)
        self.training_subjects = in_split(self.subjects, "train")
        self.task = self._task(settings, origin)
        if unknown := set(settings.hounsfield) - {"ct", *self.task.contrasts}:
            raise MrsynthError(f"hounsfield names {min(unknown)}, which is not among the contrasts to train.")
        self.learning_rate, pixel = settings.learning_rate or LEARNING_RATE, settings.pixel
        if origin and set(self.task.contrasts) <= set(origin.task.contrasts):
            # A model that is only adapted keeps its pixel size, since all that it learnt is at that scale.
            share = min(len(self.training_subjects) / ENOUGH_SUBJECTS, 1) ** 2
            self.learning_rate, pixel = settings.learning_rate or TUNING_RATE * share, pixel or origin.learnt.pixel
        # A model of brains stays one, unless there is CT, which is wanted for its bone.
        is_of_brains = bool(origin and origin.record.stripped) and not {*self.task.contrasts} & {*settings.hounsfield}
        self.preparation = Preparation(
            self.task.contrasts,
            pixel or usual_pixel(self.training_subjects, settings.plane),
            settings.hounsfield,
            settings.plane,
            force=settings.force,
            register=settings.register,
            strip=is_of_brains if settings.strip is None else settings.strip,
        )
        blueprint = self.blueprints["network_def"].changed(contrasts=self.task.contrasts, uncertainty=True)
        self.blueprints["network_def"], self.network = blueprint, blueprint.build()

    def patches(self, split: str, data: object = None) -> Patches:
        """`data` is where MONAI Label puts its images. They reach the plan through its settings."""
        settings, is_training = self.settings, split == "train"
        return Patches(
            self.training_subjects if is_training else in_split(self.subjects, split),
            self.task,
            self.preparation,
            cache_folder(settings.cache_dir, settings.output_dir),
            settings.batch_size,
            settings.patch_size,
            self.network.slices + 2 * THICK_SLICE_MARGIN * is_training,
            variety=settings.variety * is_training,
            device=settings.device if is_training else "cpu",
        )

    def inference_values(self) -> dict[str, Any]:
        return {"hounsfield": self.settings.hounsfield, "plane": self.settings.plane, "blend": self.settings.blend}

    def _task(self, settings: ContrastTrainingSettings, origin: ContrastModel | None) -> Task:
        """A model that makes any contrast from any other keeps them all, unless the data brings new ones."""
        task = Task.of_data(self.training_subjects, settings.sources, settings.target, settings.contrasts)
        if origin is None:
            return task
        is_narrowed = settings.contrasts or task.sources or task.targets or origin.task.sources or origin.task.targets
        knows_all = set(task.contrasts) <= set(origin.task.contrasts)
        return origin.task if settings.keep_learnt or (knows_all and not is_narrowed) else task

    def _follow_earlier_checkpoint(self) -> ContrastTrainingSettings:
        """It goes on with its own network, contrasts and skulls, whatever today's defaults are."""
        facts, weights = self.earlier_checkpoint["facts"], self.earlier_checkpoint.get("method", {})
        contrasts = facts["network_def#contrasts"]
        levels = [weight.shape for name, weight in weights.items() if name.endswith(".reduce.weight")]
        self.blueprints["network_def"] = self.blueprints["network_def"].changed(
            widths=[level[0] for level in levels], slices=levels[0][1] // len(contrasts) - 1
        )
        return replace(self.settings, contrasts=contrasts, strip=False, pixel=facts["pixel"])
