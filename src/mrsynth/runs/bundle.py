"""What the shared code is told about a bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..common.errors import MrsynthError
from .folder import config_path


@dataclass(frozen=True)
class Bundle:
    """`root` is the folder whose code is running, and `package` the name under which its `scripts` were imported.

    `parts` are the classes that a run's configs may name, by their name alone. `earlier_values` keeps an earlier run
    as it was, where the default of a setting that it lacks would change what it makes. Its keys are the formats.
    """

    kind: str
    name: str
    root: Path
    package: str
    parts: dict[str, type]
    earlier_values: Mapping[range, Mapping[str, Any]]

    def is_shipped(self, model: str | Path) -> bool:
        """Whether the word stands for the model that comes with mrsynth. A run of that name comes first."""
        return str(model) in ("shipped", self.kind, self.name) and not config_path(Path(model), "metadata").exists()

    def folder_of(self, model: str | Path) -> Path:
        if not self.is_shipped(model):
            return Path(model)
        if not (installed := find_spec(self.name)) or not installed.origin:
            raise MrsynthError(f"The shipped model comes with mrsynth. Install that, or give a folder for {model}.")
        return Path(installed.origin).parent
