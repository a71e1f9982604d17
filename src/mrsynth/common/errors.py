"""Errors that a user can mend."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class MrsynthError(Exception):
    """A fault in the input or the settings. Its message names the cause and the remedy."""


@contextmanager
def user_errors() -> Iterator[None]:
    """Raise what the user can mend as a `MrsynthError`: a full disk, or one that MONAI wrapped in `RuntimeError`s."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, MrsynthError | OSError):
            cause = cause.__cause__
        if isinstance(cause, OSError):
            raise MrsynthError(f"{cause.filename}: {cause.strerror}." if cause.filename else f"{cause}.") from None
        if cause is not None:
            raise cause from None
        raise


def unknown_setting(key: str, known: Iterable[str]) -> MrsynthError:
    close = difflib.get_close_matches(key.rpartition("#")[2], list(known), n=1)
    remedy = f"Did you mean {close[0]}?" if close else "The settings are at the top of the bundle's configs."
    return MrsynthError(f"There is no setting {key}. {remedy}")
