"""Settings as typed classes, which pydantic validates. Their defaults are in the bundles' configs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, validate_call

from .errors import MrsynthError, unknown_setting

RULES = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True)


def as_list(value: Any) -> Any:
    """One value may stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def as_pair(value: Any) -> Any:
    """One value may stand for both of a pair."""
    return value if isinstance(value, list | tuple) else (value, value)


def within(low: float, high: float, unit: str) -> AfterValidator:
    """A range whose refusal names its unit, since a value outside it is most likely in another."""

    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"should be from {low:g} to {high:g}, in {unit}")
        return value

    return AfterValidator(check)


def _as_path(value: Any) -> Any:
    """MONAI's command line turns a name such as 2024 into a number. Empty text would pass for the current folder."""
    return str(value) if type(value) in (int, float) else value or None


Location = Annotated[Path, BeforeValidator(_as_path)]
Seed = Annotated[int, Field(ge=0, le=2**62)]
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`configs` names the config files that hold the defaults, in the order in which they are laid over each other."""

    __pydantic_config__ = RULES
    configs: ClassVar[tuple[str, ...]] = ("inference",)

    @classmethod
    def of(cls, **values: Any) -> Self:
        if unknown := [key for key in values if key not in cls.names()]:
            raise unknown_setting(unknown[0], cls.names())
        with _plain_message():
            settings = TypeAdapter(cls).validate_python(values)
        for key, value in values.items():
            # pydantic takes true for 1, and MONAI passes true for an option that was typed without its value.
            if isinstance(value, bool) and not isinstance(getattr(settings, key), bool):
                raise MrsynthError(f"{key} needs a value, not {value}.")
        return settings

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def changed(self, **values: Any) -> Self:
        return self.of(**vars(self) | values)


def validated[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Check a function's arguments against their types, as settings are checked."""
    checked = validate_call(config=RULES)(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with _plain_message():
            return checked(*arguments, **keywords)

    return call


@contextmanager
def _plain_message() -> Iterator[None]:
    """Turn pydantic's report into one sentence, such as "minutes should be greater than 0, not -1."."""
    try:
        yield
    except ValidationError as report:
        error = report.errors()[0]
        name = next((part for part in error["loc"] if isinstance(part, str)), "A setting")
        if error["type"].startswith("missing"):
            raise MrsynthError(f"{name} is missing, or lacks a value.") from None
        rule = re.sub(r"^\w+ (error, )?|(, (unable|got)| after validation| for <class).*", "", error["msg"])
        raise MrsynthError(f"{name} {rule}, not {error['input']!r}.") from None
