"""The settings that training has in both bundles."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from ..common.settings import Location, Seed, Settings
from ..imaging.geometry import Plane
from ..nn.devices import Device, Precision, choose_device


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """With `keep_learnt`, the run keeps its origin's tasks, sizes and sequences, so that it can take its place."""

    configs = ("train",)

    dataset_dir: Location | None
    output_dir: Location
    cache_dir: Location | None
    pretrained: Location | None
    resume: bool
    overwrite: bool
    force: bool
    precision: Precision
    seed: Seed
    minutes: PositiveFloat | None
    epochs: PositiveInt
    epoch_steps: Annotated[int, Field(ge=2)]
    batch_size: PositiveInt
    plane: Plane | None
    augmentation: Annotated[float, Field(ge=0, le=4)]
    device: Device = field(default_factory=choose_device)
    keep_learnt: bool = False
