"""Options that several commands share, and how they become settings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..api.shipped import quick_imports
from ..common.errors import MrsynthError

Data = Annotated[Path, Argument(help="A folder of subjects, or a JSON or CSV datalist.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same samples.")]
Model = Annotated[Path | None, Option(metavar="RUN", help="A finished run, in place of the shipped model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Force = Annotated[bool, Option("--force", help="Use a scan even if it does not look like what it is called.")]
Register = Annotated[bool | None, Option(help="Align scans that are out of register, or trust their headers.")]
Plane = Annotated[str | None, Option(help="axial, coronal or sagittal. Default: across the thickest axis, or axial.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. Default: CUDA where there is one.")]


def pairs(assignments: list[str] | None, option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for assignment in assignments or []:
        name, _, value = assignment.partition("=")
        if not name or not value:
            raise MrsynthError(f"{option} takes NAME=VALUE, not {assignment!r}.")
        if name in found:
            raise MrsynthError(f"{option} {name} is given twice. Give it once.")
        found[name] = value
    return found


def given(options: dict[str, Any], *without: str) -> dict[str, Any]:
    """The options that were typed, from a command's `locals()`. The config keeps its own default for the others."""
    return {name: value for name, value in options.items() if value is not None and name not in without}


def own_share() -> slice:
    """Under torchrun, this process's part of a folder."""
    with quick_imports():
        from ..training import distributed

    return distributed.own_share()
