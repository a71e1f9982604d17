"""What a training takes over from the model that it starts from, or from the checkpoint of an earlier release."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mrsynth.configs import calling_workflow, literal, override, read_config
from mrsynth.records import TrainingRecord
from mrsynth.shipped import shipped_bundle
from mrsynth.weights import read_tensors

from .tasks import Names, Task, parse_names

LEARNING_RATE, TUNING_RATE = 1e-3, 1e-4
"""To learn a contrast, and to adapt one."""
ENOUGH_SUBJECTS = 4
"""Fewer lower the tuning rate in proportion, since they would pull a model far from all other scans."""


@dataclass(frozen=True)
class Origin:
    """The model to fine-tune. Without one, it knows nothing."""

    contrasts: tuple[str, ...] = ()
    makes_any_from_any: bool = False
    is_stripped: bool = False
    own_pixel: float | None = None

    @classmethod
    def read(cls, pretrained: str | None) -> Self:
        if pretrained is None:
            return cls()
        config = read_config(pretrained, "inference.json")
        is_general = not config["trained_sources"] and not config["trained_targets"]
        is_stripped = TrainingRecord.read(pretrained).stripped
        return cls(tuple(config["network_def"]["contrasts"]), is_general, is_stripped, config["pixel"])

    def knows(self, task: Task) -> bool:
        return set(task.contrasts) <= set(self.contrasts)

    def widened(self, task: Task, chosen: Names) -> Task:
        """The task with all of the origin's contrasts, unless the data brings new ones or some are `chosen`."""
        keeps = self.makes_any_from_any and self.knows(task) and not (chosen or task.sources or task.targets)
        return replace(task, contrasts=self.contrasts) if keeps else task

    def learning_rate(self, task: Task, subjects: int) -> float:
        return TUNING_RATE * min(subjects / ENOUGH_SUBJECTS, 1) if self.knows(task) else LEARNING_RATE

    def pixel(self, task: Task) -> float | None:
        """A model that is only adapted keeps its pixel size, since all that it learnt is at that scale."""
        return self.own_pixel if self.knows(task) else None

    def strips(self, task: Task, hounsfield: Names) -> bool:
        """A model of brains stays one. CT is wanted for its bone."""
        return self.is_stripped and not set(task.contrasts) & set(parse_names(hounsfield))


def adopt_earlier_checkpoint() -> None:
    """A checkpoint of formats 1 to 3 goes on with its own network, contrasts and skulls, whatever today's defaults."""
    parser = calling_workflow().parser
    path = Path(str(parser.get_parsed_content("output_dir")), "checkpoint.pt")
    if parser["resume"] is not True or not path.is_file():
        return
    checkpoint = read_tensors(path)
    facts, weights = checkpoint.get("facts", {}), checkpoint.get("method", {})
    if "network_def#contrasts" not in facts or checkpoint.get("settings"):
        return
    contrasts = facts["network_def#contrasts"]
    stem, *deeper = (weight.shape for name, weight in weights.items() if name.endswith(".reduce.weight"))
    shape = {
        "network_def#widths": [level[0] for level in (stem, *deeper)],
        "network_def#slices": stem[1] // len(contrasts) - 1,
    }
    override(shape | {"contrasts": literal(contrasts), "strip": False, "pixel": facts["pixel"]})
    if parser["pretrained"] == literal(shipped_bundle("contrast")):  # It is no longer the model that was started from.
        override({"pretrained": None})
