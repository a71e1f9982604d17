"""A network's class and arguments, from which a run builds it again."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self

from pydantic_core import to_jsonable_python

from ..common.errors import MrsynthError, unknown_setting
from ..common.settings import validated


@dataclass(frozen=True)
class Blueprint:
    """`arguments` holds every argument of the class, in the form that JSON gives it."""

    kind: type
    arguments: dict[str, Any]

    @classmethod
    def of_class(cls, kind: type, arguments: Mapping[str, Any]) -> Self:
        known = inspect.signature(kind).parameters
        if unknown := [name for name in arguments if name not in known]:
            raise unknown_setting(f"{kind.__name__}#{unknown[0]}", known)
        defaults = {name: each.default for name, each in known.items() if each.default is not each.empty}
        return cls(kind, to_jsonable_python(defaults | dict(arguments)))

    @classmethod
    def of(cls, part: object) -> Self:
        if not hasattr(part, "arguments") and inspect.signature(type(part)).parameters:
            raise MrsynthError(f"A run cannot store {type(part).__name__}. Decorate its __init__ with @recorded.")
        return cls.of_class(type(part), getattr(part, "arguments", {}))

    def changed(self, **arguments: Any) -> Self:
        return self.of_class(self.kind, self.arguments | arguments)

    def build(self) -> Any:
        return self.kind(**self.arguments)


def recorded[Init: Callable[..., None]](init: Init) -> Init:
    """Validate a constructor's arguments, and keep them as `arguments` for the object's blueprint."""
    checked, names = validated(init), list(inspect.signature(init).parameters)[1:]

    @wraps(init)
    def record(self: Any, *values: Any, **keywords: Any) -> None:
        arguments = dict(zip(names, values, strict=False)) | keywords
        checked(self, **arguments)
        self.arguments = arguments

    return record  # type: ignore[return-value]
