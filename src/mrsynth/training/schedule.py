"""How far training has come, by steps or by the clock, and the learning rate there."""

import time

import torch

from ..errors import require_number


def rate_factor(progress: float) -> float:
    """A short warm-up, a plateau, then a straight line to zero."""
    return max(0.0, min(0.01 + progress / 0.03, 1, (1 - progress) / 0.7))


class Schedule:
    """With `minutes`, the clock runs from `begin`, so that reading the scans counts too."""

    def __init__(self, minutes: float | None) -> None:
        if minutes is not None:
            require_number("minutes", minutes, 0.001)
        self.minutes = minutes

    def now(self) -> float:
        return time.monotonic()

    def begin(self, seed: int) -> None:
        """Start the clock, and seed the first weights of the networks that are built next."""
        require_number("seed", seed, 0, 2**63, whole=True)
        torch.manual_seed(seed)
        self.began = self.now()

    def start(self, steps: int, done: float) -> None:
        """Start training at the fraction `done`. However long reading took, half of the time is left to train."""
        self.steps, self.done, self.started = steps, done, self.now()
        if self.minutes is not None:
            allowed = 60 * self.minutes * (1 - done)
            self.seconds = max(allowed - (self.started - self.began), allowed / 2, 1e-3)

    def progress(self, step: int) -> float:
        """The fraction that is done after `step` steps."""
        if self.minutes is None:
            return step / self.steps
        return min(1.0, self.done + (1 - self.done) * (self.now() - self.started) / self.seconds)
