"""Progress, on standard error."""

import logging
import os

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("mrsynth")


def progress_bar() -> Progress:
    """A bar with the time left, which shows on a terminal alone and vanishes at the end."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    is_shown = console.is_terminal and os.environ.get("LOCAL_RANK", "0") == "0"
    return Progress(*columns, console=console, transient=True, disable=not is_shown)
