"""Ctrl-C and a scheduler's SIGTERM, held back until a step has ended."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .distributed import launched


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Yield the list of signals that have arrived. A second Ctrl-C stops at once."""
    arrived: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in arrived and launched() == 1:  # torchrun repeats each Ctrl-C.
            raise KeyboardInterrupt
        arrived.append(number)

    with handling(note, signal.SIGINT, signal.SIGTERM):
        yield arrived


@contextmanager
def handling(handler: Callable[[int, Any], object], *numbers: int) -> Iterator[None]:
    """Only the main thread may handle signals. In any other, this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, former in earlier.items():
            signal.signal(number, former)
