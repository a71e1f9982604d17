"""How far training has come, by steps or by the clock, and the learning rate there."""

import time


def rate_factor(progress: float) -> float:
    """A short warm-up, a plateau, then a straight line to zero."""
    return max(0.0, min(0.01 + progress / 0.03, 1, (1 - progress) / 0.7))


class Schedule:
    """With `minutes`, the clock runs from the schedule's creation, so that reading the scans counts too."""

    def __init__(self, minutes: float | None) -> None:
        self.minutes, self.began = minutes, self.now()

    def now(self) -> float:
        return time.monotonic()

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
