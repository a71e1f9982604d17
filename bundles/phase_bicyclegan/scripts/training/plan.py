"""What a training makes of its settings, its data and the model that it starts from."""

from dataclasses import replace
from typing import Any

from mrsynth.cohorts.subjects import in_split
from mrsynth.nn.blueprints import Blueprint
from mrsynth.training.cache import cache_folder
from mrsynth.training.plan import Plan

from ..bundle import BUNDLE
from ..networks import EchoGenerator, FieldGenerator
from ..pairs import find_pairs
from ..settings import Learnt, PhaseTrainingSettings
from .slices import Slices, usual_matrix


class PhasePlan(Plan[PhaseTrainingSettings]):
    """`kept_facts` take the place of those that the data would give."""

    def __init__(
        self,
        settings: PhaseTrainingSettings,
        network_def: object,
        encoder_def: object,
        discriminator_def: object,
        representation: object,
    ) -> None:
        parts = {"network_def": network_def, "encoder_def": encoder_def, "discriminator_def": discriminator_def}
        super().__init__(BUNDLE, settings, parts | {"representation": representation})
        self.kept_facts: dict[str, Any] = {}
        if self.earlier_checkpoint:
            self._follow_earlier_checkpoint()
        if self.origin and settings.keep_learnt:
            self._keep(self.origin.settings(Learnt))
        self.pairs = find_pairs(settings.dataset_dir, settings.force)
        self.training_pairs = in_split(self.pairs, "train")
        self.matrix = self.settings.matrix or usual_matrix(self.training_pairs, settings.plane)
        self.network = self.blueprints["network_def"].build()

    def slices(self, split: str, data: object = None) -> Slices:
        """`data` is where MONAI Label puts its images. They reach the plan through its settings."""
        settings, is_training = self.settings, split == "train"
        return Slices(
            self.training_pairs if is_training else in_split(self.pairs, split),
            self.matrix,
            settings.plane,
            cache_folder(settings.cache_dir, settings.output_dir),
            settings.batch_size,
            force=settings.force,
            sequence=settings.sequence,
            shares=settings.shares if is_training else None,
            kept_facts=self.kept_facts,
        )

    def inference_values(self) -> dict[str, Any]:
        return {"anatomy": self.settings.anatomy}

    def _keep(self, learnt: Learnt) -> None:
        anatomy = learnt.anatomy.removesuffix(", fine-tuned") + ", fine-tuned"
        self.settings = replace(self.settings, matrix=learnt.matrix, anatomy=anatomy)
        names = "trained_sequences", "usual_echo_time", "usual_field_strength"
        self.kept_facts = {name: getattr(learnt, name) for name in names}

    def _follow_earlier_checkpoint(self) -> None:
        """It goes on with its own losses and networks, which know no sequence.

        It also keeps its echo times, which counted spin echoes too, and none of raw data.
        """
        facts, weights = self.earlier_checkpoint.get("facts", {}), self.earlier_checkpoint.get("method", {})
        self.settings = replace(self.settings, steepness_weight=0.0)
        self.kept_facts = {name: facts[name] for name in ("trained_echo_times", "usual_echo_time") if name in facts}
        if (generator := self.blueprints["network_def"]).kind is EchoGenerator:
            widths = [len(weight) for name, weight in weights.items() if name.endswith(".reduce.weight")]
            arguments = {"latent": generator.arguments["latent"], "widths": widths or generator.arguments["widths"]}
            self.blueprints["network_def"] = Blueprint.of_class(FieldGenerator, arguments)
            for key in ("encoder_def", "discriminator_def"):
                self.blueprints[key] = self.blueprints[key].changed(conditioned=False)
