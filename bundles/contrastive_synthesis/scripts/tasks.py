"""Which contrasts a model knows, and which it may make from which."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BeforeValidator

from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.io.names import contrast_name

MAX_CONTRASTS = 16
Names = str | Iterable[str] | None


def parse_names(names: Names) -> list[str]:
    """Contrasts from a list or from "t1ce,flair", in their usual spelling."""
    if names is None:
        return []
    parsed = [
        contrast_name(name) for name in (names if isinstance(names, list | tuple | dict) else str(names).split(","))
    ]
    if repeated := [name for name, count in Counter(parsed).items() if count > 1]:
        raise MrsynthError(f"{repeated[0]} is given twice. Give each contrast once.")
    return parsed


Contrasts = Annotated[list[str], BeforeValidator(parse_names)]


@dataclass(frozen=True)
class Task:
    """Empty `sources` are any of the contrasts, and empty `targets` are all the others."""

    contrasts: Sequence[str]
    sources: Sequence[str] = ()
    targets: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in (*self.sources, *self.targets):
            if name not in self.contrasts:
                raise MrsynthError(f"Unknown contrast {name!r}. Choose from {', '.join(self.contrasts)}.")
        if both := set(self.sources) & set(self.targets):
            raise MrsynthError(f"{min(both)} is both a source and the target. Leave it out of the sources.")

    @classmethod
    def of_data(cls, subjects: Sequence[Subject], sources: Names, target: Names, only: Names = None) -> Self:
        """What to train: the contrasts of the training subjects that have more than one, or `only` some of them."""
        contrasts = sorted({name for subject in subjects if len(subject.scans) > 1 for name in subject.scans})
        if not contrasts:
            raise MrsynthError("No subjects with two contrasts found for training. Name files SUBJECT_CONTRAST.nii.gz.")
        contrasts = sorted(cls(contrasts, parse_names(only)).sources or contrasts)
        task = cls(contrasts, parse_names(sources), parse_names(target))
        if task.sources and task.targets:
            return cls(sorted([*task.sources, *task.targets]), task.sources, task.targets)
        if len(contrasts) > MAX_CONTRASTS:
            raise MrsynthError(
                f"Found {len(contrasts)} contrasts ({', '.join(contrasts[:4])}, ...), and the limit is "
                f"{MAX_CONTRASTS}. End each file's name in its contrast: SUBJECT_CONTRAST.nii.gz."
            )
        return task

    def narrowed(self, sources: Names, target: Names) -> "Task":
        """A request to this model, checked against what it was trained for."""
        asked = Task(self.contrasts, parse_names(sources) or self.sources, parse_names(target) or self.targets)
        if self.sources and set(asked.sources) != set(self.sources):
            raise MrsynthError(f"This model was trained on the sources {', '.join(self.sources)}. Give just those.")
        if self.targets and not set(asked.targets) <= set(self.targets):
            raise MrsynthError(f"This model was trained to make {', '.join(self.targets)}. Ask for that.")
        return asked

    def possible_sources(self, available: Iterable[str]) -> list[str]:
        """Those of a subject's contrasts that may be sources; none if a required one is missing."""
        if self.sources:
            return list(self.sources) if set(self.sources) <= set(available) else []
        return [name for name in self.contrasts if name in available and name not in self.targets]

    def lacking_in(self, subjects: Sequence[Subject]) -> list[str]:
        """The contrasts that no subject has beside another one."""
        found = {name for subject in subjects if len(subject.scans) > 1 for name in subject.scans}
        return [name for name in self.contrasts if name not in found]

    def can_train_on(self, subject: Subject) -> bool:
        sources = self.possible_sources(subject.scans)
        known = [name for name in self.targets or self.contrasts if name in subject.scans]
        return bool(sources and set(known) - set(self.sources or sources[:1]))
