"""Ctrl-C and a scheduler's SIGTERM, held back until a step has ended."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..distributed import launched


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Yield the list of signals that have arrived. A second Ctrl-C stops at once."""
    arrived: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in arrived and launched() == 1:  # torchrun repeats the terminal's
            raise KeyboardInterrupt
        arrived.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield arrived
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
