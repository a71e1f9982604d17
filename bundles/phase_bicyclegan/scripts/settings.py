"""The bundle's settings. The manual explains each, and the configs hold the defaults."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from mrsynth.cohorts.splits import Split
from mrsynth.common.errors import MrsynthError
from mrsynth.common.settings import Location, Seed, Settings, within
from mrsynth.inference.settings import InferenceSettings
from mrsynth.io.parameters import SequenceName
from mrsynth.kspace.settings import ScannerSettings
from mrsynth.training.settings import TrainingSettings

Matrix = Annotated[int, Field(ge=64, le=1024)]


@dataclass(frozen=True, kw_only=True)
class Learnt(Settings):
    """What a model was trained on. `matrix` is the number of pixels across a slice's longer side."""

    matrix: Matrix
    anatomy: str
    trained_sequences: list[SequenceName]
    trained_echo_times: list[float]
    usual_echo_time: float | None
    usual_field_strength: float | None


@dataclass(frozen=True, kw_only=True)
class PhaseSettings(InferenceSettings):
    """`noise_from` says where the level of phase noise is measured.

    `spread` is z's standard deviation. Below the training's 1, it avoids the tails, whose fields are steeper than
    measured ones. `echo_shift` is how far, in samples of k-space, an echo typically lies off the centre on each axis.
    """

    magnitude: Any
    like: Any
    samples: Annotated[int, Field(ge=0, le=10_000)] | None
    seed: Seed
    spread: Annotated[float, Field(ge=0, le=4)]
    echo_shift: Annotated[float, Field(ge=0, le=32)]
    noise_from: Literal["air and tissue", "tissue"]
    sequence: SequenceName | None
    echo_time: Annotated[float, within(0.1, 500, "ms")] | None
    field_strength: Annotated[float, within(0.001, 25, "T")] | None
    format: Literal["nifti", "dicom"]


@dataclass(frozen=True, kw_only=True)
class KspaceSettings(PhaseSettings, ScannerSettings):
    """`split` is the one that a data set of slices takes."""

    configs: ClassVar[tuple[str, ...]] = ("inference", "kspace")

    format: Literal["fastmri", "ismrmrd", "bart"]  # type: ignore[assignment]
    split: Split | None


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(PhaseSettings):
    """Where `fid` is None, it is computed if its extra is installed."""

    configs = ("inference", "evaluate")

    output_dir: Location
    split: Split | None
    fid: bool | None
    fid_weights: Location | None


@dataclass(frozen=True, kw_only=True)
class KspaceEvaluationSettings(KspaceSettings):
    """With `minutes` or `steps`, VarNets train on the magnitudes in `train_on`, or else on the measured data's."""

    configs = ("inference", "kspace", "evaluate_kspace")

    output_dir: Location
    train_on: Location | None
    minutes: PositiveFloat | None
    steps: PositiveInt | None
    seeds: Annotated[int, Field(ge=1, le=100)]
    acceleration: Annotated[float, Field(ge=1.5, le=16)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.minutes and self.steps:
            raise MrsynthError("Give either minutes or steps, but not both.")
        if self.train_on and not (self.minutes or self.steps):
            raise MrsynthError("train_on is for the reconstructor. Give minutes or steps too.")


@dataclass(frozen=True, kw_only=True)
class PhaseTrainingSettings(TrainingSettings):
    """Where `matrix` is None, it follows from the data."""

    optimizer: Literal["muon", "adam"]
    learning_rate: PositiveFloat
    anatomy: str
    sequence: SequenceName | None
    shares: dict[str, PositiveFloat] | None
    matrix: Matrix | None
    adversarial_weight: NonNegativeFloat
    reconstruction_weight: NonNegativeFloat
    latent_weight: NonNegativeFloat
    kl_weight: NonNegativeFloat
    steepness_weight: NonNegativeFloat
