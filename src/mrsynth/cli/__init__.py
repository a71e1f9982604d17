"""The command line: it parses arguments and calls the Python verbs."""

import atexit
import gc
import logging
import sys

import typer

from ..common.errors import MrsynthError, user_errors
from . import judging, models, synthesis

app = typer.Typer(
    help="Put back the contrasts and the phase that an MR examination lacks. For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(synthesis.demo)
app.command()(synthesis.contrast)
app.command()(synthesis.phase)
app.command()(synthesis.kspace)
app.command()(judging.check)
app.command()(models.train)
app.command()(models.pack)
app.command()(models.export)
app.command()(models.serve)
app.add_typer(judging.evaluate, name="evaluate")


def _skip_last_collection() -> None:
    """It would search every object. Triton, which optimisers and exports load, reports frozen objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    atexit.register(_skip_last_collection)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mrsynth").setLevel(logging.INFO)
    try:
        with user_errors():
            app()
    except MrsynthError as error:
        sys.exit(f"Error: {error}")
