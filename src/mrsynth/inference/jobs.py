"""One unit of work: some scans, and the outputs to make from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..io.volumes import Source
from ..nn.batching import volume_pool

SAMPLES_PER_JOB = 16
"""This bounds memory, however many samples are asked for."""


@dataclass(kw_only=True)
class Job[Key]:
    """`outputs` holds a path for each contrast or sample. An output whose path is None is returned and not written.

    In a folder run, `stamp` gives a hash of the `scans`, the model and the settings.
    """

    name: str
    scans: Mapping[str, Source | None] = field(default_factory=dict)
    outputs: dict[Key, Path | None] = field(default_factory=dict)
    stamp: Callable[[], str] | None = None

    def stamped(self) -> dict[str, str]:
        """The start of the record of each output that is written."""
        return {"stamp": self.stamp()} if self.stamp and any(self.outputs.values()) else {}

    def make_outputs[Result](self, make: Callable[[Key], Result], shape: Sequence[int]) -> list[Result]:
        """Threads make and write the outputs side by side, as far as volumes of this shape leave memory for it."""
        with volume_pool([shape]) as pool:
            return list(pool.map(make, self.outputs))
