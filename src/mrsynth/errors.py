"""Errors that a user can mend, and how they get past MONAI's wrappers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType


class MrsynthError(Exception):
    """A fault in the input or the settings. Its message names the cause and the remedy."""


def user_error(error: BaseException | None) -> MrsynthError | None:
    """The error behind MONAI's chain of `RuntimeError`s if it is the user's to mend, as a full disk is."""
    while error is not None and not isinstance(error, MrsynthError):
        if isinstance(error, OSError):
            return MrsynthError(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        error = error.__cause__
    return error


@contextmanager
def unwrapped_errors() -> Iterator[None]:
    """Raise a wrapped `MrsynthError` as itself."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        if cause := user_error(error):
            raise cause from None
        raise


def print_without_traceback(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """A `sys.excepthook` that gives users' errors one message, and anything else its traceback."""
    if cause := user_error(error):
        print(f"Error: {cause}", file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(kind, error, trace)


def require_number(name: str, value: object, low: float, high: float = 1e9, *, whole: bool = False) -> None:
    """Check a setting, since MONAI passes on whatever was typed."""
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not low <= value <= high:
        limits = f"from {low:g} to {high:g}" if high < 1e9 else f"of at least {low:g}"
        raise MrsynthError(f"{name} must be a {'whole ' * whole}number {limits}, not {value!r}.")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Check a setting that has a few possible values."""
    if value not in choices:
        raise MrsynthError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
