"""The bundle's settings. The manual explains each, and the configs hold the defaults."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from mrsynth.cohorts.splits import Split
from mrsynth.common.errors import MrsynthError
from mrsynth.common.settings import Location, Settings, Share
from mrsynth.inference.settings import InferenceSettings
from mrsynth.training.settings import TrainingSettings

from .tasks import Contrasts

Pixel = Annotated[float, Field(ge=0.001)]
Matching = Literal["none", "single", "double", "printed"]
Reconstruction = Literal["l2", "smooth_l1", "detail"]


@dataclass(frozen=True, kw_only=True)
class Learnt(Settings):
    """What a model was trained with. `pixel` is in mm, and `hounsfield` names the contrasts that are CT."""

    trained_sources: Contrasts
    trained_targets: Contrasts
    pixel: Pixel
    hounsfield: Contrasts


@dataclass(frozen=True, kw_only=True)
class ContrastSettings(InferenceSettings):
    """`inputs` gives one subject's scans by contrast. Without it, the subjects are those of `dataset_dir`."""

    inputs: dict[str, Any]
    sources: Contrasts
    target: Contrasts
    output_file: Location | None
    format: Literal["nifti", "dicom"]
    uncertainty: bool
    grid: Annotated[str, BeforeValidator(str)] | None
    complete: bool
    register: bool
    strip: bool
    blend: bool

    def __post_init__(self) -> None:
        if self.complete and (self.inputs or self.format != "nifti" or self.sources or self.target):
            raise MrsynthError(
                "complete turns a folder of subjects into another, as NIfTI, and takes no sources or target."
            )
        if self.complete and self.output_dir is None:
            raise MrsynthError("complete turns a folder of subjects into another. Give both folders.")
        if self.inputs and (self.dataset_dir or self.sources):
            raise MrsynthError("Give either inputs, or a folder of subjects with its sources, but not both.")
        if self.output_file and not self.inputs:
            raise MrsynthError("output_file is for one subject's inputs. Give output_dir for a folder of subjects.")


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(ContrastSettings):
    configs = ("inference", "evaluate")

    output_dir: Location
    split: Split | None
    predictions: Location | None


@dataclass(frozen=True, kw_only=True)
class ContrastTrainingSettings(TrainingSettings):
    """Where `learning_rate`, `strip` or `pixel` is None, it follows from the data and from the model to start from."""

    batch_size: Annotated[int, Field(ge=2)]
    patch_size: Annotated[int, Field(ge=16)]
    learning_rate: PositiveFloat | None
    contrasts: Contrasts
    sources: Contrasts
    target: Contrasts
    hounsfield: Contrasts
    register: bool
    strip: bool | None
    blend: bool
    pixel: Pixel | None
    variety: Share
    distortion: Share
    painting: Share
    reconstruction: Reconstruction
    edge_weight: NonNegativeFloat
    lesion_weight: NonNegativeFloat
    enhancement_weight: NonNegativeFloat
    matching: Matching
    matching_weight: NonNegativeFloat
    matching_grid: Annotated[int, Field(ge=1, le=16)]
    margin: NonNegativeFloat
    temperature: Annotated[float, Field(ge=0.001)]
    encoder_share: Annotated[float, Field(ge=0.001, le=0.9)]
