"""The settings that inference has in both bundles."""

from dataclasses import dataclass, field

from ..common.settings import Location, Settings
from ..imaging.geometry import Plane
from ..nn.devices import Device, Precision, choose_device


@dataclass(frozen=True, kw_only=True)
class InferenceSettings(Settings):
    dataset_dir: Location | None
    output_dir: Location | None
    overwrite: bool
    force: bool
    plane: Plane | None
    precision: Precision
    device: Device = field(default_factory=choose_device)
