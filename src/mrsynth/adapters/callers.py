"""Reading what MONAI and MONAI Label know, but do not hand to a bundle. Nothing else looks at the call stack."""

import inspect
from typing import Any


def calling_object[Kind](kind: type[Kind]) -> Kind | None:
    """The nearest object of this class that has a method among the callers."""
    owners = (call.frame.f_locals.get("self") for call in inspect.stack(0))
    return next((owner for owner in owners if isinstance(owner, kind)), None)


def argument_of(function: str, name: str) -> Any:
    """An argument of the nearest caller with this name, or None if there is no such caller."""
    return next((call.frame.f_locals[name] for call in inspect.stack(0) if call.function == function), None)
