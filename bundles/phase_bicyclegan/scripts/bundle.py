"""What the shared code is told about this bundle."""

from pathlib import Path

from mrsynth.runs.bundle import Bundle

from .networks import Discriminator, EchoGenerator, Encoder, FieldGenerator
from .reference import ReferenceDiscriminator, ReferenceEncoder, ReferenceGenerator
from .representations import Angle, Grey

GENERATORS = EchoGenerator, FieldGenerator, ReferenceGenerator
OTHER_PARTS = Encoder, ReferenceEncoder, Discriminator, ReferenceDiscriminator, Angle, Grey

BUNDLE = Bundle(
    kind="phase",
    name="phase_bicyclegan",
    root=Path(__file__).parents[1],
    package=__name__.removesuffix(".bundle"),
    parts={part.__name__: part for part in (*GENERATORS, *OTHER_PARTS)},
    earlier_values={
        range(4): {"echo_shift": 0, "noise_from": "tissue", "input_noise": "ignored", "noise_covariance": "white"},
        range(4, 5): {"noise_from": "air and tissue"},
    },
)


def folder() -> str:
    """The default of a config's `bundle_root`."""
    return str(BUNDLE.root)
