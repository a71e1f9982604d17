"""What the shared code is told about this bundle."""

from pathlib import Path

from mrsynth.runs.bundle import Bundle

from .networks import SynthesisNetwork

BUNDLE = Bundle(
    kind="contrast",
    name="contrastive_synthesis",
    root=Path(__file__).parents[1],
    package=__name__.removesuffix(".bundle"),
    parts={"SynthesisNetwork": SynthesisNetwork},
    earlier_values={range(4): {"blend": False}},
)


def folder() -> str:
    """The default of a config's `bundle_root`."""
    return str(BUNDLE.root)
